// Takes the README's picture of the page: node picture.mjs docs/ui.png

import { launch, open, Project, visit } from "./rig.mjs";
import { fill } from "./scene.mjs";

const [browser, project] = [await launch(), new Project()];
await fill(project, browser);
const { page } = await open(browser, await project.serve(), { viewport: { width: 1280, height: 1040 } });
await visit(page, "#/turn?n=3");
await page.screenshot({ path: process.argv[2] });
await browser.close();
await project.remove();
