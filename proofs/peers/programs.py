"""A small project, and real programs that an agent would run in it, for attribution.py.

Any three programs of a list work in any order, and none changes a file in mine/ or theirs/.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    command: str
    # The exit statuses that are fine.
    statuses: tuple[int, ...] = (0,)


# The programs that cairn's rules may be fitted to.
TUNED = [
    # Formatters
    Program("ruff format ."),
    Program("ruff check --select I,F401 --fix shop tests 2>&1 | tail -20"),
    Program("prettier --write ."),
    Program("cd engine && cargo fmt"),
    # Package managers
    Program("npm install ./vendor/pad 2>&1 | tail -5"),
    Program("uv lock"),
    Program("cd engine && cargo add --offline --path ../vendor/units"),
    # Test runners
    Program("python -m pytest -q --junitxml=reports/junit.xml 2>&1 | tail -15"),
    Program("node --test --test-update-snapshots web/cart.test.js"),
    Program("cargo test --offline --manifest-path engine/Cargo.toml 2>&1 | tail -20"),
    # Code generators
    Program("python -m grpc_tools.protoc -Iproto --python_out=shop --pyi_out=shop proto/order.proto"),
    Program("tsc -p web"),
    # Git
    Program("git mv docs/usage.md docs/guide.md && git status --short"),
    Program("git apply patches/retries.patch && git add settings.ini && git commit -m 'Retry five times'"),
    # sed and coreutils
    Program("sed -i 's/TAX_RATE/VAT_RATE/g' shop/*.py && grep -rn VAT_RATE shop --include='*.py'"),
    Program("mkdir -p examples && cp data/items.csv examples/ && rm data/old.csv"),
    Program("cat > shop/errors.py <<'EOF'\nclass OutOfStock(Exception):\n    pass\nEOF"),
    # The project's scripts
    Program("make table"),
    Program("npm run catalog"),
    Program("python scripts/fixtures.py"),
]

# Chosen without a look at cairn's rules. Two rules fit `make golden` and `stubgen`, so those no longer measure anything.
HELD_BACK = [
    # Formatters
    Program("black . && isort shop tests"),
    Program("clang-format -i native/*.c"),
    Program("rustfmt --edition 2021 engine/src/main.rs"),
    Program("oxlint --fix -D no-var web 2>&1 | tail -20"),
    # Package managers
    Program("yarn add --offline file:./vendor/pad 2>&1 | tail -5"),
    Program("yarn version --patch --no-git-tag-version"),
    Program("pip freeze > requirements.txt"),
    # Test runners
    Program("vitest run web/money.spec.ts --globals -u 2>&1 | tail -20"),
    Program("coverage run -m unittest discover -s tests && coverage xml"),
    Program("python -m doctest -v shop/prices.py | tail -5"),
    # Code generators
    Program("stubgen shop/cart.py shop/prices.py -o typings"),
    Program("cog -r README.md"),
    # Git
    Program("git rm data/old.csv && git commit -m 'Drop the old prices'"),
    Program("git log --format='- %s' > CHANGELOG.md"),
    # sed and coreutils
    Program("grep -rl basket docs web | xargs perl -pi -e 's/basket/trolley/g'"),
    Program("sort -u -o data/tags.txt data/tags.txt && wc -l data/tags.txt"),
    Program("cd docs && mv usage.md manual.md && echo '- [Manual](manual.md)' | tee -a index.md"),
    # The project's scripts
    Program("make golden 2>&1 | tail -10"),
    Program("yarn run bundle"),
    Program("bash scripts/bump.sh 0.2.0"),
]

# Each file follows a line with its name. The code is untidy, so that formatters have work to do.
PROJECT = """
=== .gitignore
__pycache__/
.*_cache/
.coverage
.venv/
node_modules/
target/
build/
=== README.md
Shop
====
* Prices a cart.

<!-- [[[cog cog.out(open("data/tags.txt").read()) ]]] -->
<!-- [[[end]]] -->
=== docs/index.md
# Contents
=== docs/usage.md
# Usage
* Fill the basket, then *pay*.
=== Makefile
.PHONY: table golden
table:
\tmkdir -p build
\t$(CC) -O2 -o build/primes native/primes.c
\tbuild/primes > native/primes.h
golden:
\tmkdir -p build
\trustc -O -C lto -o build/engine engine/src/main.rs
\tbuild/engine > engine/golden.txt
=== package.json
{"name": "shop", "version": "0.1.0", "private": true, "type": "module", "scripts": {
  "catalog": "node scripts/catalog.js",
  "bundle": "esbuild web/cart.js --bundle --minify --outfile=public/app.js"}}
=== pyproject.toml
[project]
name = "shop"
version = "0.1.0"
requires-python = ">=3.9"
dependencies = []
=== settings.ini
[orders]
retries = 3
=== patches/retries.patch
diff --git a/settings.ini b/settings.ini
--- a/settings.ini
+++ b/settings.ini
@@ -1,2 +1,2 @@
 [orders]
-retries = 3
+retries = 5
=== data/items.csv
tea,250
jam,400
=== data/old.csv
tea,200
=== data/tags.txt
sweet
hot
sweet
=== proto/order.proto
syntax = "proto3";
message Order { string item = 1; uint32 cents = 2; }
=== shop/__init__.py
=== shop/prices.py
TAX_RATE=20
def gross( cents:int )->int:
    '''
    >>> gross(100)
    120
    '''
    return cents+cents*TAX_RATE//100
=== shop/cart.py
from shop.prices import gross
import sys,os
def total( prices:list[int] )->int: return sum( gross(it) for it in prices )
=== tests/test_cart.py
from shop.cart import total
import unittest
class CartTest( unittest.TestCase ):
    def test_total(self): self.assertEqual( total([100,200]),360 )
=== web/tsconfig.json
{"compilerOptions": {"strict": true, "declaration": true, "outDir": "lib", "types": []}, "files": ["money.ts"]}
=== web/money.ts
export function money( cents:number ):string { return '$'+(cents/100).toFixed(2) }
=== web/money.spec.ts
import {money} from './money'
test('money',()=>{ expect(money(250)).toMatchSnapshot() })
=== web/cart.js
export function total( basket ){ var sum=basket.reduce((a,b)=>a+b,0); return {sum,count:basket.length} }
=== web/cart.test.js
import {test} from 'node:test'
import {total} from './cart.js'
test('total',t=>{ t.assert.snapshot(total([1,2])) })
=== engine/Cargo.toml
[package]
name = "engine"
version = "0.1.0"
edition = "2021"
=== engine/src/main.rs
fn discount(cents:u32)->u32{cents*9/10}
fn main(){for cents in [100,250]{println!("{}",discount(cents));}}
#[test] fn takes_a_tenth(){assert_eq!(discount(100),90);}
=== native/primes.c
#include <stdio.h>
static int prime(int n){for(int d=2;d*d<=n;d++)if(n%d==0)return 0;return 1;}
int main(void){int count=0;for(int n=2;n<7000000;n++)count+=prime(n);printf("#define PRIMES %d\\n",count);}
=== scripts/catalog.js
import fs from 'node:fs'
const rows=fs.readFileSync('data/items.csv','utf8').trim().split('\\n').map(it=>it.split(','))
fs.writeFileSync('web/catalog.json',JSON.stringify(Object.fromEntries(rows)))
console.log(`${rows.length} items`)
=== scripts/fixtures.py
import json,hashlib
users={name:hashlib.pbkdf2_hmac('sha256',b'test',name.encode(),600000).hex() for name in ['ann','bob','cy','di']}
with open('tests/users.json','w') as file: json.dump(users,file,indent=2)
print('Wrote tests/users.json')
=== scripts/bump.sh
set -eu
sed -i "s/^version = .*/version = \\"$1\\"/" pyproject.toml engine/Cargo.toml
echo "Now at $1"
=== vendor/pad/package.json
{"name": "pad", "version": "1.0.0", "type": "module"}
=== vendor/pad/index.js
export default (text,width)=>text.padStart(width)
=== vendor/units/Cargo.toml
[package]
name = "units"
version = "0.1.0"
edition = "2021"
=== vendor/units/src/lib.rs
pub const CENTS: u32 = 100;
=== mine/about.txt
The person's files.
=== theirs/about.txt
The other agent's files.
"""


def project_files() -> dict[str, str]:
    parts = re.split(r"^=== (.+)\n", PROJECT, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
