use alloc::{string::String, vec::Vec};

use super::*;

/// Each old line's origin is a letter of its own, from `a` on.
fn lettered(text: &str, first: u8) -> Vec<Line<char>> {
    split(text.as_bytes())
        .into_iter()
        .zip(first..)
        .map(|(line, letter)| Line { print: Print::of(line), origin: letter.into() })
        .collect()
}

fn spell(trace: Trace<'_, char>) -> String {
    trace.finish().iter().map(|line| line.origin.unwrap_or('+')).collect()
}

fn origins(old: &str, new: &str) -> String {
    let mut traces = [Trace::new(lettered(old, b'a'), Some(old.as_bytes()), new.as_bytes())];
    follow(&mut traces);
    traces.map(spell).concat()
}

#[test]
fn a_line_keeps_its_origin_unless_it_says_something_else() {
    let long = "total = price_of(basket) + shipping\n";
    for (old, new, expected) in [
        ("a\nb\nc\n", "a\nB\nc\nd", "a+c+"),
        ("a\r\nb", "a\nb\n", "ab"),
        ("f {\n  g {\n    x\n  }\n}\n", "f {\n  if y {\n    g {\n      x\n    }\n  }\n}\n", "a+bc+de"),
        ("x = 'a'\ny=1\n", "x = \"a\"\ny = 1\n", "ab"),
        ("f(a, b)\ng()\n", "f(\n    a,\n    b,\n)\ng()\n", "aaaab"),
        ("f(\n    a,\n    b,\n)\ng()\n", "f(a, b)\ng()\n", "ce"),
        ("f(a, b)\n", "f(\n    a,\n    c,\n)\n", "++++"),
        ("x = a + b * c\n", "x = (a + b) * c\n", "+"),
        ("a + b * c\nd - e - f\ng, h\n", "(a + b) * c\nd - (e - f)\n(g), h\n", "+++"),
        ("m('d+')\nf(a, b)\n", "m(\n'\\d+')\nf(a, b)\n", "++b"),
        ("echo '$x'\nrm $d/ x\nsay('a,b')\nin to\n", "echo \"$x\"\nrm $d/x\nsay('a, b')\ninto\n", "++++"),
        ("$('a')\n$('b')\n$('c')\n", "$(\"a\");\n$(\"b\");\n$(\"c\");\n", "abc"),
        ("x = f\ny = g\nz = h\n", "x = f()\ny = g()\nz = h()\n", "+++"),
        ("f(x => {\n  g(x)\n})\n", "f((x) => {\n  g(x);\n});\n", "abc"),
        ("f('a')\ng('b')\nh('c')\n", "f(a)\ng(b)\nh(c)\n", "+++"),
        ("f({'a': 1})\n", "f({\n  a: 1,\n});\n", "aaa"),
        ("if m == 'a':\n", "if (\n  m == 'a'\n):\n", "aaa"),
        ("f(u'a', b)\n", "f(\n  'a',\n  b,\n)\n", "aaaa"),
        ("f(a)\nf(b)\nf(\n  c, d\n)\n", "f(\n  a\n)\nf(\n  b\n)\nf(\n  c,\n  d\n)\n", "aaabbbcdde"),
        ("use a::{c, b};\n", "use a::{\n    b, c,\n};\n", "aaa"),
        ("f {\n  a\n}\n", "f {\n  a\n}\n\ng {\n  b\n}\n", "abc++++"),
        ("import sys\nimport os\n", "import os\nimport sys\n", "ba"),
        (&[long, "b\nc\nx = 1\nd\ne\n"].concat(), &["x = 1\nb\nc\nd\ne\nf\n", long].concat(), "+bcef+a"),
    ] {
        assert_eq!(origins(old, new), expected, "{old:?} to {new:?}");
    }
}

#[test]
fn a_block_is_followed_into_another_text() {
    let block = "fn price_of(basket: &Basket) -> Cents {\n    basket.items.iter().sum()\n}\n";
    let (old, new) =
        ([block, "let x = 1;\n"].concat(), ["let x = 1;\n", "use shop::Basket;\n", block].concat());
    let mut traces =
        [Trace::new(lettered(&old, b'a'), None, b""), Trace::new(Vec::new(), None, new.as_bytes())];
    let removed = follow(&mut traces);
    assert_eq!(traces.map(spell), ["", "++abc"]);
    assert_eq!(String::from_iter(removed[0].concat().iter().filter_map(|line| line.origin)), "d");
}

#[test]
fn a_removed_line_comes_back_only_on_enough_evidence() {
    for (new, expected) in [
        ("one\nx = 1\ntwo\nthree\n", ["AbBC"; 3]),
        ("one\nx = 1\ny = 2\ntwo\nthree\n", ["A++BC", "Ab+BC", "Ab+BC"]),
        ("one\ntwo\ny = 2\nx = 1\nz = 3\nthree\n", ["AB+++C", "AB+++C", "AB+b+C"]),
    ] {
        for (likelihood, expected) in
            [Return::Possible, Return::Likely, Return::Certain].into_iter().zip(expected)
        {
            let without = "one\ntwo\nthree\n";
            let mut removed = follow(&mut [Trace::new(
                lettered("one\nx = 1\ntwo\nthree\n", b'a'),
                None,
                without.as_bytes(),
            )]);
            let mut trace = Trace::new(lettered(without, b'A'), None, new.as_bytes());
            trace.bring_back(&mut removed[0], likelihood);
            assert_eq!(spell(trace), expected, "{new:?}, {likelihood:?}");
        }
    }
}

#[test]
fn a_print_never_changes() {
    assert_eq!(Print::of(b"\t foobar\r\n"), Print { text: 0xbf9c_f968_u32.to_le_bytes(), indent: 9 });
    let mut normal = Vec::new();
    normalize(b"let  x = f( 'a  b' , 1 )", |byte| normal.push(byte));
    assert_eq!(normal, b"let x=f(\"a  b\",1)");
}
