//! What is known about programs. The first row that accepts a call decides, and a call that none accepts is `Other`.

use super::{
    Act::{Amends, ChecksOut, Cleans, Makes, Prunes, Removes, RunsGit, Unstashes, Writes},
    git::{self, GIT},
    row::{Row, Rule::*, row},
    special,
};

const QUIET_READERS: &str = ": true false test [ echo printf pwd exit return break continue shift set umask type which \
    whereis hash jobs kill sleep realpath readlink basename dirname date id whoami groups uname hostname nproc uptime \
    expr tty clear yes";
pub const READERS: &str = "ls dir cat tac head tail wc nl cut tr paste join comm column fold fmt rev expand seq grep egrep \
    fgrep zgrep zcat diff cmp stat du df cal printenv free ps pgrep lsof od hexdump strings nm jq bc cksum md5 md5sum \
    sha1sum sha256sum sha512sum shasum b3sum";
const VIEWERS: &str = "man pydoc pydoc3 json.tool iconv xzcat bzcat zstdcat awk gawk mawk bat batcat less more pdftotext objdump readelf javap psql mysql redis-cli http lynx w3m";
const VIEWING: &str = "diff show log blame annotate cat view api get describe inspect list ls status search info doc \
    tree metadata freeze help plan template pr/diff pr/view pr/list issue/view issue/list";
const GIT_READERS: &str = "- status diff log show blame annotate shortlog whatchanged describe fsck help \
    rev-parse rev-list ls-files ls-tree ls-remote cat-file show-ref show-branch for-each-ref merge-base \
    name-rev diff-tree diff-index diff-files range-diff cherry check-ignore check-attr count-objects version \
    stash/list stash/show worktree/list submodule/status config/get config/list reflog/show remote/show remote/get-url";
const GIT_BOOKKEEPING: &str = "add fetch branch tag remote reflog notes update-ref update-index symbolic-ref \
    pack-refs stash/drop stash/clear stash/store";
const GIT_LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const GIT_CHECKOUTS: &str = "switch reset stash rebase cherry-pick revert am apply bisect submodule sparse-checkout read-tree lfs/pull lfs/checkout";

const SCRIPTS: &str = "js jsx mjs cjs ts tsx mts cts vue svelte";
const WEB: &str = "js jsx mjs cjs ts tsx mts cts vue svelte json css scss less html md mdx yaml yml";
const PYTHON: &str = "py pyi";
const NODE_LOCKS: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb";
const NODE_MANIFESTS: &str = "package.json package-lock.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb";
const PYTHON_MANIFESTS: &str = "pyproject.toml uv.lock poetry.lock pdm.lock Pipfile Pipfile.lock";
const PYTHON_TESTS: &str =
    ".coverage .coverage.* coverage.xml htmlcov .pytest_cache .hypothesis **/__pycache__";
const PROTOBUF: &str = "**/*.pb.go **/*.pb.gw.go **/*_pb2.py **/*_pb2.pyi **/*_pb2_grpc.py **/*.pb.cc **/*.pb.h \
    **/*_pb.js **/*_pb.ts **/*_pb.d.ts **/*_pb.rb";
const GO_GENERATED: &str = "**/*.pb.go **/*_gen.go **/*.gen.go **/*_generated.go **/zz_generated*.go **/*_string.go \
    **/mock_*.go **/*_mock.go";

const NODE: Row = row("npm pnpm yarn bun", Other)
    .enters("-C --dir --prefix --cwd")
    .valued("--filter -F --workspace --registry");
const PYTHON_PACKAGES: Row = row("uv poetry pdm pipenv hatch pipx", Other)
    .enters("--directory -C")
    .valued("--with --python -p --group --extra --project --package --env-file --from");
const CARGO: Row =
    row("cargo", Other).valued("-p --package --features -F --target").unless("--check --manifest-path");
const GO: Row = row("go", Other).word_options().enters("-C");
const CAIRN: Row = row("cairn cairn-store", Reads).valued("--store --log-level --budget");
const RUFF: Row = row("ruff", Formats(PYTHON))
    .valued(
        "--config --select --extend-select --ignore --exclude --line-length --target-version --output-format",
    )
    .unless("--check --diff");

#[rustfmt::skip]
pub static PROGRAMS: &[Row] = &[
    // Readers.
    row(QUIET_READERS, Reads).quiet(),
    row(READERS, Reads),
    row("rg ag", Reads).unless("--pre --pager --hostname-bin"),
    row("fd fdfind", Reads).unless("-x -X --exec --exec-batch"),
    row("find", Reads).word_options()
        .unless("-delete -exec -execdir -ok -okdir -fprint -fprint0 -fprintf -fls"),
    row("find", Special(special::find)).showing().word_options().valued("-name -exec -execdir"),
    row("file", Reads).unless("-C --compile"),
    row("yq", Reads).unless("-i --inplace --in-place -s --split-exp"),
    row("sort", Reads).valued("-k -t").unless("-o --output --compress-program"),
    row("tree base64", Reads).unless("-o --output -R"),
    row("sort tree base64", Other).outputs("-o --output"),
    row("uniq", Special(special::filter)).showing().valued("-f -s -w"),
    row("xxd", Special(special::filter)).showing().valued("-l -s -c -g -o -n"),
    row("awk gawk mawk", Special(special::awk)).showing().valued("-F -v")
        .unless("-f -i -e -E -l -o -p -d -W --file --include --source --exec --load --profile --pretty-print"),

    // Programs that write only what they name.
    row("rm unlink", Changes(Removes)),
    row("rmdir", Changes(Removes)).unless("-p --parents"),
    row("touch", Changes(Amends)).valued("-d -r -t --date --reference"),
    row("mkdir", Changes(Makes)).valued("-m --mode"),
    row("mkfifo", Changes(Writes)).valued("-m --mode"),
    row("truncate", Changes(Writes)).valued("-s -r --size --reference"),
    row("tee", Changes(Amends)).when("-a --append"),
    row("tee", Changes(Writes)),
    row("shred", Changes(Writes)).valued("-n -s --iterations --size"),
    row("chown chgrp", Changes(Amends)).skips(1).unless("--reference"),
    row("chmod", Special(special::chmod)).valued("--reference"),
    row("cp ln", Copies).valued("-t -S --target-directory --suffix"),
    row("install", Copies).valued("-t -S -m -o -g --target-directory --mode --owner --group")
        .unless("-d --directory"),
    row("mv", Moves).valued("-t -S --target-directory --suffix"),
    row("dd", Special(special::dd)),
    row("sed gsed", Special(special::sed)).valued("-e -f -l --expression --file").attached("-i -I"),
    row("perl", Leading(special::perl)).valued("-e -E -I").attached("-i -M -m -F -C"),

    // Wrappers.
    row("command builtin nohup", Wraps).unless("-v -V"),
    row("command", Reads).quiet(),
    row("exec", Wraps).valued("-a"),
    row("time", Wraps).valued("-f --format").outputs("-o --output"),
    row("timeout gtimeout", Wraps).valued("-s -k --signal --kill-after").skips(1),
    row("nice ionice stdbuf", Wraps).valued("-n -c -i -o -e --adjustment"),
    row("env", Leading(special::env)).valued("-u --unset").enters("-C --chdir").unless("-S --split-string"),
    row("sudo doas", Leading(special::env)).valued("-u -g -p --user --group").enters("-D --chdir")
        .unless("-e -i -s -b -R --edit --login --shell --background --chroot"),
    row("setsid", Leading(special::setsid)),
    row("xargs", Leading(special::xargs)).attached("-i")
        .valued("-I -J -n -P -L -d -a -s -E --max-args --max-procs --delimiter --arg-file"),
    row("sh bash dash zsh", Leading(special::sh)).when("-c").valued("-o -O"),
    row("python python3", Leading(special::python)).valued("-W -X -c"),
    row("npx bunx pnpx uvx", Launches).valued("-p --package --from --with --python"),
    NODE.does(Launches).verbs("exec dlx x"),
    PYTHON_PACKAGES.does(Launches).verbs("run tool/run"),
    row("bundle composer", Launches).verbs("exec"),

    // cairn.
    CAIRN.does(Special(special::undo)).verbs("undo redo rewind"),
    CAIRN.does(Leading(special::run)).verbs("run"),
    CAIRN.does(Other).verbs("restore"),
    CAIRN.does(Special(special::cairn)).showing(),

    // Git.
    row("git", Leading(git::git)).valued("-c").enters("-C")
        .unless("--git-dir --work-tree --exec-path --config-env"),
    row("git", Shows).verbs("diff log show grep blame").valued("-c -C --git-dir --work-tree"),
    row(GIT, Reads).verbs(GIT_READERS).unless("--output --ext-diff --upload-pack"),
    row(GIT, Reads).verbs("grep").unless("-O --open-files-in-pager"),
    row(GIT, Reads).verbs("config").when("--get --get-all --get-regexp --list -l"),
    row(GIT, Reads).verbs("branch tag remote reflog").alone().unless("-u --set-upstream-to --unset-upstream"),
    row(GIT, Reads).verbs("branch tag").when(GIT_LISTING).unless("-d -D -m -M -f --delete --move --force"),
    row(GIT, Reads).verbs("reflog").when("-n --max-count --date --format --oneline").valued("-n"),
    row(GIT, Special(git::config)).verbs("config"),
    row(GIT, Reads).verbs("clean push").when("-n --dry-run"),
    row(GIT, Git(RunsGit)).verbs(GIT_BOOKKEEPING).unless("--output --ext-diff --upload-pack"),
    row(GIT, Git(RunsGit)).verbs("reset").unless("--hard --merge --keep"),
    row(GIT, Git(RunsGit)).verbs("rm").when("--cached"),
    row(GIT, Git(RunsGit)).verbs("restore").when("--staged -S").valued("-s").unless("--worktree -W"),
    row(GIT, Git(Prunes)).verbs("gc prune repack maintenance lfs/prune"),
    row(GIT, Git(Unstashes)).verbs("stash/pop stash/apply stash/branch"),
    row(GIT, Git(Cleans)).verbs("stash").when("-a --all"),
    row(GIT, Special(git::clean)).verbs("clean").valued("-e --exclude"),
    row(GIT, Special(git::clone)).verbs("clone")
        .valued("-b -o -c -j --branch --origin --config --depth --filter --jobs --reference --template"),
    row(GIT, Special(git::rm)).verbs("rm").unless("--pathspec-from-file"),
    row(GIT, Special(git::restore)).verbs("restore").valued("-s --source")
        .unless("--pathspec-from-file"),
    row(GIT, Special(git::checkout)).verbs("checkout"),
    row(GIT, Special(git::mv)).verbs("mv worktree/move"),
    row(GIT, Special(git::remove_checkout)).verbs("worktree/remove submodule/deinit"),
    row(GIT, Special(git::add_worktree)).verbs("worktree/add"),
    row(GIT, Special(git::init)).verbs("init").valued("-b --initial-branch --template").unless("--bare"),
    row(GIT, Special(git::push)).verbs("push"),
    row(GIT, Special(git::merge)).verbs("merge pull"),
    row(GIT, Shows).verbs("diff log show grep").outputs("--output"),
    row(GIT, Special(git::other)).showing().verbs("format-patch").when("--stdout"),
    row(GIT, Other).verbs("archive").outputs("-o --output"),
    row(GIT, Git(ChecksOut)).verbs(GIT_CHECKOUTS),
    row(GIT, Special(git::rewrite)).verbs("filter-repo filter-branch"),
    row(GIT, Special(git::other)),
    row("gh", Git(ChecksOut)).verbs("pr/checkout pr/merge repo/sync"),

    // JavaScript.
    NODE.does(Usually(NODE_MANIFESTS)).verbs("add remove rm uninstall update up upgrade version audit/fix init")
        .unless("-g --global"),
    NODE.does(Usually(NODE_LOCKS)).verbs("- install i dedupe").unless("-g --global -v --version").alone(),
    NODE.does(Usually(NODE_MANIFESTS)).verbs("install i").unless("-g --global"),
    row("prettier", Formats(WEB)).when("--write -w")
        .valued("--config --ignore-path --log-level --parser --plugin"),
    row("eslint oxlint standard xo", Fixes(SCRIPTS)).when("--fix")
        .valued("-c --config --ext --rule -f --max-warnings"),
    row("stylelint", Fixes("css scss less")).when("--fix").valued("-c --config"),
    row("biome @biomejs/biome", Fixes("js jsx mjs cjs ts tsx json css")).verbs("format check lint")
        .when("--write --fix --apply"),
    row("deno", Formats(WEB)).verbs("fmt").unless("--check"),
    row("jest vitest", Usually("**/*.snap coverage")),
    row("playwright", Usually("test-results playwright-report **/*-snapshots")).verbs("test"),
    row("nyc c8", Usually("coverage .nyc_output")),
    row("tsc", Usually("*.tsbuildinfo")).outputs("--outDir --outFile --declarationDir"),
    row("esbuild", Other).outputs("--outfile --outdir"),
    row("babel swc", Other).outputs("-o -d --out-file --out-dir"),
    row("vite", Other).outputs("--outDir"),
    row("prisma", Usually("prisma/migrations")).verbs("migrate/dev"),
    row("prisma", Usually("**/*.prisma")).verbs("format db/pull"),
    row("drizzle-kit", Usually("drizzle/*.sql drizzle/meta")).verbs("generate"),
    row("graphql-codegen", Usually("**/*.generated.* **/__generated__")),

    // Python.
    PYTHON_PACKAGES.does(Usually(PYTHON_MANIFESTS)).verbs("add remove init version uninstall"),
    PYTHON_PACKAGES.does(Usually("uv.lock poetry.lock pdm.lock Pipfile.lock"))
        .verbs("lock sync install update"),
    row("uv", Other).verbs("pip/compile export").outputs("-o --output-file"),
    row("pip-compile", Usually("requirements*.txt")).outputs("-o --output-file"),
    row("black isort", Formats(PYTHON)).unless("--check --check-only --diff -c --version --help")
        .valued("-l -t --line-length --target-version --config --exclude --profile"),
    row("autopep8 autoflake yapf", Fixes(PYTHON)).when("-i --in-place").valued("--style --max-line-length"),
    RUFF.verbs("format"),
    RUFF.does(Fixes(PYTHON)).verbs("check").when("--fix --fix-only"),
    row("ruff", Usually(".ruff_cache")),
    row("mypy", Usually(".mypy_cache")),
    row("pytest", Usually("**/__snapshots__ **/snapshots")).when("--snapshot-update"),
    row("pytest unittest coverage tox", Usually(PYTHON_TESTS)).outputs("--junitxml --junit-xml"),
    row("manage.py django-admin", Usually("**/migrations/[0-9]*.py")).verbs("makemigrations")
        .unless("--check --dry-run"),
    row("alembic", Usually("**/versions/*.py")).verbs("revision merge"),

    // Rust.
    CARGO.does(Reformats("**/*.rs")).verbs("fmt +nightly/fmt"),
    CARGO.does(Usually("**/*.rs")).verbs("fix"),
    CARGO.does(Usually("**/*.rs Cargo.lock")).verbs("clippy").when("--fix"),
    CARGO.does(Usually("Cargo.toml Cargo.lock")).verbs("add remove rm upgrade")
        .unless("-p --package --manifest-path"),
    CARGO.does(Usually("**/Cargo.toml Cargo.lock")).verbs("add remove rm upgrade"),
    CARGO.does(Usually("**/*.snap **/*.snap.new Cargo.lock")).verbs("insta"),
    CARGO.does(Usually("**/*.snap.new **/proptest-regressions Cargo.lock")).verbs("test t nextest"),
    CARGO.does(Usually("Cargo.lock"))
        .verbs("build b check c clippy run r bench doc update fetch generate-lockfile"),
    row("rustfmt", Formats("rs")).valued("--edition --config --config-path")
        .unless("--check --emit --version"),

    // Go.
    GO.does(Usually("go.mod go.sum go.work.sum")).verbs("get mod/tidy mod/init mod/edit mod/download"),
    GO.does(Usually("vendor")).verbs("mod/vendor"),
    GO.does(Formats("go")).verbs("fmt"),
    GO.does(Fixes("go")).verbs("fix"),
    GO.does(Usually(GO_GENERATED)).verbs("generate"),
    GO.does(Usually("**/*.golden")).verbs("test").when("-update"),
    GO.verbs("build test").outputs("-o -coverprofile -cpuprofile -memprofile"),
    row("gofmt gofumpt", Formats("go")).word_options().when("-w").unless("-r"),
    row("gofmt goimports", Fixes("go")).word_options().when("-w").valued("-r -local"),
    row("golangci-lint", Fixes("go")).verbs("run").when("--fix").valued("-c --config --timeout"),
    row("sqlc", Usually("**/*.sql.go")).verbs("generate"),
    row("buf", Usually(PROTOBUF)).verbs("generate"),
    row("protoc grpc_tools.protoc", Usually(PROTOBUF)),

    // Java.
    row("mvn mvnw gradle gradlew", Reformats("**/*.java **/*.kt"))
        .verbs("spotless:apply spotlessApply ktlintFormat"),
    row("gradle gradlew", Usually("**/gradle.lockfile")).when("--write-locks"),
    row("google-java-format", Formats("java")).when("-i -r --replace"),
    row("ktlint", Formats("kt kts")).when("-F --format"),

    // Ruby.
    row("bundle", Usually("Gemfile Gemfile.lock")).verbs("add remove init"),
    row("bundle", Usually("Gemfile.lock")).verbs("- install update lock"),
    row("rubocop standardrb", Fixes("rb rake")).when("-a -A --autocorrect --autocorrect-all --auto-correct --fix")
        .valued("-c --config --only --except"),
    row("rails rake", Usually("db/schema.rb db/structure.sql"))
        .verbs("db:migrate db:rollback db:schema:dump"),
    row("rails", Usually("db/migrate")).verbs("generate g"),
    row("rspec", Usually("coverage")),

    // PHP.
    row("composer", Usually("composer.json composer.lock")).verbs("require remove")
        .enters("-d --working-dir"),
    row("composer", Usually("composer.lock")).verbs("install update").enters("-d --working-dir"),
    row("php-cs-fixer", Fixes("php")).verbs("fix").valued("--config --rules").unless("--dry-run"),
    row("pint phpcbf", Fixes("php")).valued("--config --preset").unless("--test"),
    row("php", Usually("database/migrations")).verbs("artisan/make:migration"),
    row("phpunit pest", Usually(".phpunit.result.cache .phpunit.cache")),

    // C and .NET.
    row("clang-format", Formats("c h cc cpp cxx hh hpp")).word_options().when("-i").valued("-style --style")
        .unless("-n --dry-run"),
    row("cc c++ gcc g++ clang clang++ rustc", Other).word_options().outputs("-o --out-dir"),
    row("dotnet", Reformats("**/*.cs")).verbs("format").unless("--verify-no-changes"),
    row("dotnet", Usually("**/*.csproj **/*.fsproj **/packages.lock.json Directory.Packages.props"))
        .verbs("add remove"),
    row("dotnet", Usually("**/Migrations/*.cs")).verbs("ef/migrations/add ef/migrations/remove"),
    row("dotnet", Usually("**/packages.lock.json")).verbs("restore build test publish")
        .outputs("-o --output"),

    // Others.
    row("shfmt", Formats("sh bash")).when("-w").valued("-i"),
    row("terraform tofu", Formats("tf tfvars")).word_options().verbs("fmt").unless("-check"),
    row("curl", Shows).outputs("-o --output").valued("-X -H -d -u -w -A").unless("--output-dir"),
    row("wget", Shows).when("-q --quiet").outputs("-O -o --output-document --output-file"),
    row("wget", Other).outputs("-O -o --output-document --output-file"),
    row("sqlite3", Special(special::sqlite)).showing().word_options().valued("-cmd -init -separator -newline -nullvalue")
        .unless("-readonly --readonly"),
    row("tar", Special(special::tar)).valued("-f -C --file --directory"),
    row("unzip", Shows).when("-l -p -c"),
    row("unzip", Other).outputs("-d"),
    row("rsync", Special(special::rsync)).valued("-e -f --rsh --exclude --include --filter").unless("-n --dry-run"),
    row("pandoc", Shows).outputs("-o --output"),

    // Programs that are asked for something to read, and are not known to write nothing.
    row(VIEWERS, Shows),
    row("sqlite3 curl", Shows),
    row("node bun ruby", Shows).when("-e -p --eval --print"),
    row("node ruby", Shows).verbs("-").unless("--test -v --version"),
    row("gzip gunzip bzip2 xz zstd", Shows).when("-c --stdout"),
    row("ssh", Special(special::remote)),
    row("docker podman kubectl", Special(special::remote)).verbs("exec run compose/exec compose/run"),
    row("gh glab jj hg svn kubectl helm docker terraform tofu cargo npm pnpm yarn pip pip3", Shows).verbs(VIEWING)
        .valued("-R -n --repo --namespace --context"),
    GO.does(Shows).verbs("doc list env"),
];
