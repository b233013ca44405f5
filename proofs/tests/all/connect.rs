use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use cairn_proofs::{
    client::{items, text},
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home};

/// Each as `file:line function`.
fn places(connected: &Value) -> Vec<String> {
    let place =
        |lead: &Value| format!("{}:{} {}", text(&lead["file"]), lead["line"], text(&lead["function"]));
    items(&connected["matches"]).map(place).collect()
}

#[test]
fn connect_uses_frames_and_definitions_in_any_language() -> Result<()> {
    let mut rig = Rig::default();
    for (name, content) in [
        ("pkg/store/cache.go", "package store\n\nfunc (c *Cache) evictOldest() {\n}\n"),
        ("pkg/api/handler.go", "package api\n// calls evictOldest\nfunc Handle() { c.evictOldest() }\n"),
        ("pkg/store/cache_test.go", "func TestEvictOldest() { c.evictOldest(); c.evictOldest() }\n"),
        ("src/Billing.java", "class Billing {\n  int sum(List items) {\n  }\n}\n"),
        ("docs/billing.md", "Billing sum NullPointerException Billing sum\n"),
        ("build/Billing.java", "class Billing { }\n"),
        (".gitignore", "build/\n"),
    ] {
        rig.put(&format!("code/{name}"), content);
    }
    let noisy = format!(
        "{}java.lang.NullPointerException\n\tat shop.Billing.sum(Billing.java:2)\n",
        "handler api ok\n".repeat(5000)
    );
    for (evidence, culprit) in [("evictOldest() hangs", "pkg/store/cache.go:"), (&noisy, "src/Billing.java:")]
    {
        rig.put("bug/log", evidence);
        let id = rig.call("fcheap_save", json!({ "path": "bug" }))?["manifest"]["id"].take();
        let found = places(&rig.call("fcheap_connect", json!({ "stash_id": id, "codebase_dir": "code" }))?);
        assert_holds(&found[0], culprit);
        assert!(!found.iter().any(|place| place.starts_with("build/")));
    }
    Ok(())
}

const SOURCES: [(&str, &str); 13] = [
    (
        "shop/cart.py",
        "import os\n\nclass Cart:\n    def total(self):\n        if self.items:\n            return 1 / 0\n",
    ),
    ("shop/views.py", "from shop.cart import Cart\n\ndef checkout():\n    Cart().total()\n"),
    ("shop/utils.py", "def retry():\n    pass\n"),
    ("tests/test_cart.py", "def test_total():\n    checkout()\n"),
    (
        "web/src/price.ts",
        "import { a } from './a';\n\nexport const format = (price) => {\n  const cents = price.cents;\n};\n",
    ),
    ("web/src/index.js", "function start() {\n  run();\n}\n"),
    (
        "pool/pool.go",
        "package pool\n\nimport (\n\t\"sync\"\n)\n\nfunc (p *Pool) Take() {\n\tp.free[0].use()\n}\n",
    ),
    ("pool/pool_test.go", "package pool\n\nfunc TestTake(t *testing.T) {\n\tp.Take()\n}\n"),
    (
        "crates/ledger/src/lib.rs",
        "impl Ledger {\n    pub fn post(\n        &self,\n    ) -> u32 {\n        self.rows[9]\n    }\n}\n",
    ),
    (
        "api/main/com/shop/order/Item.java",
        "class Item {\n  public List<String> names(int n)\n  {\n    return null;\n  }\n}\n",
    ),
    ("api/main/com/shop/menu/Item.java", "class Item {\n  int other() {\n\n    return 1;\n  }\n}\n"),
    (
        "native/ring.c",
        "#include \"ring.h\"\nstatic int\nring_pop(struct ring *r,\n\t int n)\n{\n\treturn r->at[n];\n}\n",
    ),
    ("native/mesh.cpp", "namespace geo {\nvoid Mesh::split(int n) {\n  faces[n] = 0;\n}\n}\n"),
];

fn connect(evidence: &str) -> Result<Value> {
    let mut rig = Rig::default();
    SOURCES.iter().for_each(|(name, content)| rig.put(name, *content));
    rig.call("fcheap_connect", json!({ "query": evidence }))
}

#[test]
fn a_frame_or_a_diagnostic_leads_to_its_line_and_function() -> Result<()> {
    for (evidence, expected) in [
        (
            "Traceback (most recent call last):\r\n  File \"/app/tests/test_cart.py\", line 2, in test_total\r\n  \
             File \"/app/shop/views.py\", line 4, in checkout\r\n  File \"/app/shop/cart.py\", line 6, in total\r\n  \
             File \"/usr/lib/python3.11/site-packages/requests/utils.py\", line 2, in retry\r\nZeroDivisionError",
            "shop/cart.py:6 total",
        ),
        ("C:\\My Work\\shop\\cart.py:6: ZeroDivisionError", "shop/cart.py:6 total"),
        ("File \"/old/shop/cart.py\", line 2, in total", "shop/cart.py:4 total"),
        (
            "TypeError: undefined\n    at x (/srv/node_modules/big/src/index.js:2:1)\n    at format (/srv/web/dist/price.js:41:9)\n    \
             at start (/srv/web/src/index.js:2:3)",
            "web/src/price.ts:3 format",
        ),
        ("src/price.ts(4,23): error TS2339: Property 'cents' does not exist", "web/src/price.ts:4 format"),
        (
            "panic: index out of range\n\ngoroutine 1 [running]:\npanic({0x1})\n\t/usr/local/go/src/sync/pool.go:3 +0x1\n\
             example.com/m/pool.(*Pool).Take(0x0)\n\t/build/pool/pool.go:8 +0x1d\nexample.com/m/pool.TestTake()\n\t/build/pool/pool_test.go:4",
            "pool/pool.go:8 Take",
        ),
        ("File\u{a0}\"/a/shop/cart.py\",\u{a0}line\u{a0}6", "shop/cart.py:6 total"),
        ("tests/test_cart.py:2: NameError", "tests/test_cart.py:2 test_total"),
        (
            "Failed\n\tat com.shop.menu.Item.other(Item.java:4)\nCaused by: Null\n\tat com.shop.order.Item.names(Item.java:4)",
            "api/main/com/shop/order/Item.java:4 names",
        ),
        ("./pool_test.go:4:2: undefined: p", "pool/pool_test.go:4 TestTake"),
        (
            "panicked at /root/.cargo/registry/src/x/slab-0.4/src/lib.rs:1:9:\n   4: ledger::Ledger::post\n             at ./src/lib.rs:5:9",
            "crates/ledger/src/lib.rs:5 post",
        ),
        (
            "warning: unused\n --> native/mesh.cpp:3:1\nerror[E0608]: cannot index\n --> crates/ledger/src/lib.rs:5:9",
            "crates/ledger/src/lib.rs:5 post",
        ),
        (
            "\tat java.base/java.util.List.of(List.java:9)\n\tat com.shop.order.Item.names(Item.java:4)",
            "api/main/com/shop/order/Item.java:4 names",
        ),
        (
            "[ERROR] /ci/com/shop/menu/Item.java:[4,12] incompatible types",
            "api/main/com/shop/menu/Item.java:4 other",
        ),
        ("    #0 0x4f2 in ring_pop /tmp/b/../native/ring.c:6:9", "native/ring.c:6 ring_pop"),
        (
            "ring.c:6:1: warning: unused\n../mesh.cpp:3:3: error: 'faces' was not declared",
            "native/mesh.cpp:3 split",
        ),
    ] {
        let connected = connect(evidence)?;
        assert_eq!(places(&connected)[0], expected, "{evidence}");
        assert!(items(&connected["matches"]).all(|lead| items(&lead["why"]).count() > 0));
    }
    Ok(())
}

#[test]
fn a_trace_in_a_long_log_counts_whether_pasted_or_kept() -> Result<()> {
    let deep = "very/long/".repeat(20);
    let noise = cairn_proofs::logs::passing(1, 200_000);
    let log = format!(
        "{noise}panic: nil map\n\ngoroutine 1 [running]:\nm/pool.(*Pool).Take(0x0)\n\t/{deep}pool/pool.go:8 +0x1d\nFAIL\n"
    );
    assert_eq!(places(&connect(&log)?)[0], "pool/pool.go:8 Take");
    let home = home()?;
    SOURCES.iter().try_for_each(|(name, content)| home.write(name, content))?;
    home.write("../log.zst", zstd::encode_all(log.as_bytes(), 1)?)?;
    home.write("../log", log)?;
    home.run("run -- cat ../log")?;
    for evidence in ["../log", "../log.zst", "last-run", &home.run("cas add ../log")?[..10]] {
        assert_eq!(
            places(&home.json(&format!("connect {evidence}"))?)[0],
            "pool/pool.go:8 Take",
            "{evidence}"
        );
    }
    Ok(())
}

#[test]
fn what_changed_since_the_last_pass_and_what_is_imported_count() -> Result<()> {
    let home = home()?;
    home.write("check.sh", "grep -q 20 rates.py || { echo 'the invoice total is wrong'; exit 1; }\n")?;
    home.write("invoice.py", "import money\n\ndef invoice_total():\n    pass\n")?;
    home.write("money.py", "CENT = 1\n")?;
    home.write("rates.py", "VAT = 20\n")?;
    home.run("run -- sh check.sh")?;
    home.write("rates.py", "VAT = 2\n")?;
    // A file's clock may lag a tick behind the run's.
    File::open(home.work().join("rates.py"))?.set_modified(SystemTime::now() + Duration::from_secs(1))?;
    home.refuse("run -- sh check.sh")?;
    let connected = home.json("connect last-run")?;
    let why = |file: &str| {
        items(&connected["matches"]).find(|lead| lead["file"] == file).map(|lead| lead["why"].to_string())
    };
    assert_holds(why("rates.py").unwrap(), "changed since run-");
    assert_holds(why("money.py").unwrap(), "imported by invoice.py");
    assert!(!why("invoice.py").unwrap().contains("changed"));
    Ok(())
}

#[test]
fn the_hunk_that_broke_a_run_leads_the_list() -> Result<()> {
    let home = crate::project("", "echo .env > .gitignore; echo KEY=old > .env")?;
    let rates = "def vat(price):\n    rate = 20\n    return price * rate\n\ndef fee(price):\n    part = price / 9\n    return part\n";
    home.write(
        "check.sh",
        "grep -q 20 rates.py || { echo 'AssertionError: the invoice total is wrong'; exit 1; }\n",
    )?;
    home.write("invoice.py", "def invoice_total():\n    return 1\n")?;
    home.write("notes.py", "# The total is wrong at times.\n")?;
    home.write("rates.py", rates)?;
    home.run("run -- sh check.sh")?;
    home.write("rates.py", rates.replace("20", "2").replace("part", "share"))?;
    home.write("invoice.py", "def invoice_total():\n    # The invoice total.\n    return 1\n")?;
    home.write(".env", "KEY=the invoice total is wrong\n")?;
    home.refuse("run -- sh check.sh")?;
    home.write("notes.py", "total = 'changed only after the failure'\n")?;
    let connected = home.json("connect last-run")?;
    assert_eq!(places(&connected), ["rates.py:2 vat"]);
    assert_eq!(connected["matches"][0]["hunk"], json!(["- rate = 20", "+ rate = 2"]));
    assert_holds(home.run("connect last-run")?, "\n    - rate = 20\n    + rate = 2");
    Ok(())
}

#[test]
fn a_hunk_shows_no_line_of_a_private_key() -> Result<()> {
    let home = crate::project("", "echo 'echo checking; test -e ok' > check.sh; touch ok")?;
    let key = |line: &str| {
        let (mark, body) =
            ("RSA PRIVATE KEY-----", "MIIEowIBAAKCAQEAx7Zq0cVd3kLmN8pQrStUvWxYz0123456789abcdefGHIJKLm\n");
        format!("KEY = \"\"\"-----BEGIN {mark}\n{}{line}\n-----END {mark}\"\"\"\n", body.repeat(3))
    };
    home.write("keys.py", key("b2xkIGxpbmU"))?;
    home.run("run -- sh check.sh")?;
    home.write("keys.py", key("bmV3IGxpbmU"))?;
    home.shell("rm ok")?;
    home.refuse("run -- sh check.sh")?;
    let lead = &home.json("connect last-run")?["matches"][0];
    assert_eq!((&lead["hunk"], &lead["text"]), (&json!(["- [secret]", "+ [secret]"]), &json!("[secret]")));
    Ok(())
}

#[test]
fn evidence_about_something_else_gets_no_list() -> Result<()> {
    let foreign = connect("at serve (/opt/other/index.js:812:1)")?;
    assert!(!foreign["matches"].to_string().contains("frame"), "{foreign}");
    let connected = connect("The espresso machine leaks water when you start the descaling programme twice")?;
    assert_eq!(connected["matches"], json!([]));
    assert_holds(&connected["warning"], "No file here is likely");
    Ok(())
}
