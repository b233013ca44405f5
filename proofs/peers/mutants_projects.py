"""The projects that mutants.py breaks, and how to fetch them.

Needs uv, npm with Node 23 or later, cargo, go, mvn, deb-src lines for Debian 12, and its packages dpkg-dev,
junit4, junit5, libsurefire-java, libmaven-compiler-plugin-java and libmaven-resources-plugin-java.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Project:
    name: str
    runner: str
    package: str  # REGISTRY:NAME=VERSION
    command: str
    sources: str  # Globs of the code that the command tests.
    tests: str
    setup: str = ""
    held_back: bool = False
    mutants: int = 10
    timeout: int = 15


def venv(packages: str) -> str:
    return f"uv venv -q -p {sys.executable} ../venv && uv pip install -q --compile-bytecode -p ../venv -e . {packages}"


def npm(packages: str) -> str:
    return f"npm install --silent --ignore-scripts --no-audit --prefix .. {packages}"


def maven(*libraries: str) -> str:
    """Replaces the POM with one that Debian's repository can serve. Traces are whole, as they are since Surefire 3."""
    form = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    pom = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>org.apache.commons</groupId><artifactId>library</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
<project.build.sourceEncoding>UTF-8</project.build.sourceEncoding><trimStackTrace>false</trimStackTrace></properties>
<dependencies>{"".join(form.format(*library.split(":")) for library in libraries)}</dependencies>
<build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
</plugins></build></project>"""
    return f"echo '{pom}' > pom.xml && cp -rL /usr/share/maven-repo ../m2"


PYTEST = "pytest==8.3.3"
JEST = "jest@29.7.0"
# fmt: off
PROJECTS = [
    Project("sphinx", "pytest", "pypi:sphinx=7.4.7",
            "pytest tests/test_environment/test_environment_toctree.py tests/test_toctree.py tests/test_events.py",
            "sphinx/environment/**/*.py sphinx/events.py", "tests/test_environment/*.py",
            venv(f"{PYTEST} docutils==0.21.2 defusedxml==0.7.1"), timeout=60),
    Project("click", "pytest", "pypi:click=8.1.7", "pytest",
            "src/click/[cdefptu]*.py", "tests/*.py", venv(PYTEST), timeout=45),
    Project("markdown", "unittest", "pypi:markdown=3.6", "python -m unittest discover tests",
            "markdown/**/*.py", "tests/*.py", venv("pyyaml==6.0.2")),
    Project("commander", "jest", "debian:node-commander=9.4.1-1", "jest tests/options tests/help",
            "lib/*.js", "tests/options*.js", npm(JEST) + " && npm pkg delete jest.transform jest.collectCoverage",
            timeout=30),
    Project("fast-json-stringify", "node --test", "npm:fast-json-stringify=6.0.1",
            "node --test test/{anyof,array,basic,date,ref,required}.test.js", "index.js lib/[lms]*r.js", "test/*.js",
            npm("ajv@8.17.1 ajv-formats@3.0.1 @fastify/merge-json-schemas@0.2.1 fast-uri@3.0.6 rfdc@1.4.1"
                " json-schema-ref-resolver@2.0.1 is-my-json-valid@2.20.6")),
    Project("semver", "cargo test", "crates:semver=1.0.23", "cargo test", "src/[deilp]*.rs", "tests/*.rs"),
    Project("xmlparser", "cargo test", "crates:xmlparser=0.13.6", "cargo test", "src/*.rs", "tests/**/*.rs", mutants=8),
    Project("goldmark", "go test", "debian:golang-github-yuin-goldmark=1.5.4-1",
            "go test -skip Performance . ./extension", "parser/*.go renderer/html/*.go extension/*.go", "**/*_test.go"),
    Project("commons-cli", "maven", "debian:libcommons-cli-java=1.5.0-1", "mvn -o test",
            "src/main/**/*.java", "src/test/**/*.java", maven("junit:junit:4.x"), mutants=8, timeout=30),
    # Up to Node 22, TAP is what a pipe gets.
    Project("find-my-way", "node --test", "npm:find-my-way=9.3.0",
            "node --test --test-reporter=tap test/{constraint.host,errors,methods,pretty-print,regex}.test.js",
            "index.js lib/*.js", "test/*.js",
            npm("fast-deep-equal@3.1.3 fast-querystring@1.1.2 safe-regex2@5.0.0"), mutants=8),
    Project("pflag", "go test", "debian:golang-github-spf13-pflag=1.0.6~git20210604-d5e0c0615ace-1", "go test -vet=off",
            "flag.go *_slice.go", "*_test.go", mutants=8),
    Project("jinja", "pytest", "pypi:jinja2=3.1.4", "pytest tests/test_{core_tags,filters,inheritance,lexnparse}.py",
            "src/jinja2/[cflpr]*.py", "tests/*.py", venv(PYTEST), held_back=True, timeout=45),
    Project("marshmallow", "pytest", "pypi:marshmallow=3.21.3", "pytest",
            "src/**/*.py", "tests/*.py", venv(f"{PYTEST} pytz==2024.1 simplejson==3.19.3"), held_back=True, timeout=45),
    Project("pyflakes", "unittest", "pypi:pyflakes=3.2.0", "python -m unittest discover pyflakes",
            "pyflakes/*.py", "pyflakes/test/*.py", venv(""), held_back=True),
    Project("webpack-sources", "jest", "debian:node-webpack-sources=3.2.3+~3.2.0-2", "jest Source.js",
            "lib/**/*.js", "test/*.js", npm(f"{JEST} source-map@0.7.4 sourcemap-validator@2.1.0"), held_back=True),
    Project("light-my-request", "node --test", "npm:light-my-request=6.6.0", "node --test",
            "index.js lib/[dfpr]*.js", "test/*.js",
            npm("cookie@1.0.2 process-warning@4.0.1 set-cookie-parser@2.7.1 end-of-stream@1.4.4 express@4.21.2"
                " multer@1.4.5-lts.1 form-data@4.0.1 form-auto-content@3.2.1 formdata-node@6.0.3 undici@7.3.0"),
            held_back=True),
    Project("textwrap", "cargo test", "crates:textwrap=0.16.1", "cargo test --lib", "src/**/*.rs", "tests/*.rs",
            held_back=True),
    Project("mux", "go test", "debian:golang-github-gorilla-mux=1.8.0-1", "go test ./...",
            "mux.go re*.go route.go middleware.go", "*_test.go", held_back=True),
    Project("commons-csv", "maven", "debian:commons-csv=1.9.0-1", "mvn -o test",
            "src/main/**/*.java", "src/test/**/*.java",
            "grep -rlE 'mockito|org.h2|jmh|class Performance' src/test/java | xargs rm && "
            + maven("org.junit.jupiter:junit-jupiter:debian", "commons-io:commons-io:debian",
                    "org.apache.commons:commons-lang3:debian", "org.hamcrest:hamcrest:debian"),
            held_back=True, mutants=7, timeout=30),
]
# fmt: on


def environment(home: Path) -> dict[str, str]:
    """Keeps tools and build products beside the tree, and leaves every reporter as it is by default."""
    unwanted = ("RUST_BACKTRACE", "PYTHONPATH", "CI", "FORCE_COLOR", "NO_COLOR", "COLUMNS")
    return {name: value for name, value in os.environ.items() if name not in unwanted} | {
        "PATH": f"{home}/venv/bin:{home}/node_modules/.bin:{os.environ['PATH']}",
        "CARGO_TARGET_DIR": f"{home}/target",
        "MAVEN_OPTS": f"-Dmaven.repo.local={home}/m2 -XX:TieredStopAtLevel=1",
    }


def fetch(project: Project, tree: Path) -> None:
    """Makes `tree` a git repository with one commit, whose tests can run."""

    def shell(command: str, where: Path | str) -> None:
        subprocess.run(["bash", "-ec", command], cwd=where, env=environment(tree.parent), check=True, timeout=300)

    registry, pin = project.package.split(":")
    name, version = pin.split("=")
    crates = "${CARGO_HOME:-~/.cargo}/registry/cache"
    download = {
        "pypi": f"{sys.executable} -m pip download -q --no-deps --no-binary {name} {name}=={version}; tar xof *.tar.gz",
        "npm": f"npm pack --silent {name}@{version}; tar xof *.tgz",
        "crates": f"cargo info -q {name}@{version}; tar xof {crates}/*/{name}-{version}.crate",
        "debian": f"apt-get source -qq {pin}; rm -rf */debian */.pc",
    }
    tree.parent.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        shell(f"({download[registry]}) > /dev/null", scratch)
        shutil.move(next(path for path in Path(scratch).iterdir() if path.is_dir()), tree)
    shell(project.setup, tree)
    shell("git init -q; printf '%s\\n' __pycache__ '*.egg-info' /target Cargo.lock >> .git/info/exclude", tree)
    shell("git add .; git -c user.name=cairn -c user.email=cairn@example.com commit -qm Import", tree)
