use alloc::{format, string::String, vec::Vec};

use super::{Kind::*, Mention::*, *};

fn read(line: &str) -> Command {
    Command::read(line, "/p", Some("/h"))
}

/// `+` is written, `-` removed, `>` moved, `=` made a directory, `?` usual, `~` formatted and `!` fixed. A glob follows `//`, and names are in brackets.
fn targets(command: &Command) -> String {
    let show = |target: &Target| {
        let sign = [
            "+",
            "+",
            "-",
            ">",
            "=",
            "?",
            "~",
            "!",
            "git:",
            "checkout:",
            "unstash:",
            "tidy:",
            "clean:",
            "prune:",
        ][target.act as usize];
        let glob = target.glob.as_ref().map(|glob| format!("//{glob}")).unwrap_or_default();
        let names =
            if target.names.is_empty() { String::new() } else { format!("[{}]", target.names.join(",")) };
        format!("{sign}{}{glob}{names}", target.path.strip_prefix("/p/").unwrap_or(&target.path))
    };
    command.targets.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn check<'a>(kind: Kind, cases: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let mut wrong = Vec::new();
    for (line, expected) in cases {
        let command = read(line);
        if command.kind != kind || targets(&command) != expected {
            wrong.push(format!("{line:?}: {:?} {}", command.kind, targets(&command)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn readers_have_no_targets() {
    let lines = [
        "",
        "ls -la | grep a 2>&1 >/dev/null",
        "sed -n '1,5p;/w/p' a",
        "git -C a --no-pager log --oneline -3",
        "git config user.name; git tag -l 'v*'; git branch --contains HEAD; git reflog -n 3; git push -n",
        "git branch -a && git status && git clean -nx",
        "find . -name '*.rs' -o -type d",
        "awk 'NR>1 {print $2}' a | sort -u | uniq -c",
        "echo \"$(date)\" '$(rm a)'",
        "cat <<'E'\n$(rm a) `b`\nE",
        "ls | xargs wc -l",
        "command -v rm",
        "if [ -f a ]; then cat a; else echo é{😀; fi",
        "while read a; do echo $a; done < b",
        "cairn undo",
        "case $a in b) ls;; *) pwd;; esac",
        "for ((i=0;i<3;i++)); do echo $i; done",
    ];
    check(Reads, lines.map(|line| (line, "")));
}

#[test]
fn doubt_is_other() {
    let lines = [
        "./ls",
        "make",
        "f() { ls; }",
        "eval ls",
        "ls 'a",
        "sed 's/a/b/w c' d",
        "sed -n 'w a' b",
        "awk '{print > \"a\"}'",
        "rm $a",
        "rm $(ls)",
        "ls | xargs rm",
        "cd $a; rm b",
        "if a; then cd b; fi; rm c",
        "[ -d a ] && cd a; rm b",
        "[ a > b ]",
        "cat <<E\n`rm a`\nE",
        "echo ${a:-`rm b`}",
        "echo `ls` `rm a`",
        "PATH=a ls",
        "a='b c'; rm $a",
        "a=b; read a; rm $a",
        "black --check .",
        "cargo fmt -- --check",
        "cairn restore a",
        "git -c core.fsmonitor=a status",
        "perl -e 'unlink 1'",
        "sort --out=a b",
        "rm {a..c}",
        "cat <<E | sh\na\nE",
    ];
    check(Other, lines.map(|line| (line, "")));
}

#[test]
fn plain_commands_list_all_that_they_write() {
    check(
        Plain,
        [
            ("rm -rf a 'b c' ./d/ ../e -- -f", "-a -b c -d -../e --f"),
            ("rm a/*.{b,c} '*' ~/d $HOME/e \"$PWD/f\"", "-a//*.b -a//*.c -* -/h/d -/h/e -f"),
            ("mv a b/*.c d", "+d[a,*.c] >a >b//*.c"),
            ("cp -r a/. b; cp -t c d", "+b +c[d]"),
            ("rm -rf a && cp -r b a; mv c c.old && mv d c", "-a +a +c.old[c] >c +c >d"),
            ("rm a/*; cp b a", "-a//* +a[b]"),
            ("cd a && echo > b | cat; touch c", "+a/b +a/c"),
            ("(cd a; rm b); cd c | cat; rm d", "-a/b -d"),
            ("pushd a; rm b; popd; cd c/../d; rm e; cd -; rm f", "-a/b -d/e -f"),
            ("a=b c=d; rm $a/$c.e ${a}f 2>g h", "+g -b/d.e -bf -h"),
            ("for a in b{1..2} *.c; do rm \"$a\"; done", "-b1 -b2 -/p//*.c"),
            ("cat > a <<E && rm b\n$(touch c)\nE", "+a +c -b"),
            ("cat <<'E' | tee -a a\nb\nE\nrm c", "+a -c"),
            ("ls | sort | wc\ncd a\nrm b > c", "+a/c -a/b"),
            ("ls # a\n\\rm b \\\n c", "-b -c"),
            ("sed -i.bak 's/[^/]a/b/g' c; sed -i '' -e 1d d", "+c +c.bak +d"),
            ("perl -0pi -e 's/a/b/g' c", "+c"),
            ("chmod +x a; chmod -x b; dd if=c of=d; truncate -s 0 e", "+a +b +d +e"),
            ("sudo -u a env B=c timeout 5 bash -lc 'cd d && rm -v e'; rm f", "-d/e -f"),
            (
                "git -C a rm b; git checkout HEAD -- c; git mv d e",
                "checkout:a -a/b +a/.gitmodules checkout:/p +c git:/p +e[d] >d +.gitmodules",
            ),
            ("git add -A; git restore --staged a; git branch -D b; git gc", "git:/p prune:/p"),
            ("cairn run --budget 9 -- rm a; command rm -v b", "-a -b"),
            ("mkdir -pm 700 a/b && touch a/b/c", "=a/b +a/b/c"),
        ],
    );
}

#[test]
fn other_commands_list_what_is_known() {
    check(
        Other,
        [
            ("rm a $b", "-a"),
            ("git commit -m a", "git:/p"),
            (
                "git checkout main; git reset --hard; git rm '*.a'; git clean -fd",
                "checkout:/p +.gitmodules tidy:/p",
            ),
            ("git init a; git worktree remove -f b", "git:/p =a/.git -b"),
            ("find a -name '*.o' -delete; find b -exec rm {} +", "-a//**/*.o -b"),
            ("sqlite3 a 'select 1'; sqlite3 b 'DROP TABLE t'", "+b +b-wal +b-shm +b-journal"),
            ("tar xf a -C b; tar -czf c -C d .; unzip e -d f", "+b +f"),
            ("rsync -a --delete a/ b; rsync c host:d", "+b -b"),
            ("git clean -fdx; git -C a clean -ffd; git -C b stash --all", "clean:/p clean:a clean:b"),
            ("git clone --depth 1 host:a/b.git; git clone ../c d", "+b +d"),
            ("make > a", "+a"),
            ("ln -s ../e", "+/p[e]"),
            ("sort -o a b; curl -sLo c d; gcc -O2 -o e f.c", "+a +c +e"),
            ("uv run python -m black -l 80 a.py b", "+a.py ~b//**/*.py ~b//**/*.pyi"),
            ("npx -y prettier@3 --write a.ts 'b/**/*.{js,css}'", "+a.ts ~b//**/*.js ~b//**/*.css"),
            ("cd a && cargo fmt; go fmt ./...", "~a//**/*.rs ~a//**/*.go"),
            ("ruff check --fix a", "!a//**/*.py !a//**/*.pyi"),
            ("cargo add a", "?Cargo.toml ?Cargo.lock"),
            ("python manage.py makemigrations", "?/p//**/migrations/[0-9]*.py"),
            ("a=b; while c; do rm $a; a=d; done", "-b"),
        ],
    );
}

#[test]
fn directories_jobs_and_undo_are_noted() {
    assert_eq!(read("make; cd /a && ls; git -C /b pull; cd c; make").directories, ["/b", "/a/c"]);
    let jobs = [
        ("a &", true),
        ("a & b & wait", false),
        ("(a &); wait", true),
        ("setsid a", true),
        ("a && b", false),
    ];
    for (line, expected) in jobs {
        assert_eq!(read(line).is_background, expected, "{line}");
    }
    for (line, expected) in
        [("ls; cairn redo", true), ("sh -c 'cairn undo 2'", true), ("echo cairn undo", false)]
    {
        assert_eq!(read(line).calls_undo, expected, "{line}");
    }
}

#[test]
fn what_is_asked_to_be_read_is_told_from_a_report() {
    let reads = [
        "cat a",
        "make && sed -n 1,900p a",
        "npm test 2>&1 | tail -200",
        "git commit -m a; git -c a=b diff",
        "git log -p | tee a",
        "sort --out=a b; rg $a",
        "/usr/bin/grep a b 2>/dev/null",
        "find . -exec cat {} +",
        "gh pr diff 3",
        "curl localhost",
        "python3 - <<E\nprint(1)\nE",
        "./tool --help",
        "./tool -h",
        "git --git-dir=a/.git log -p",
        "git format-patch -1 --stdout",
        "kubectl -n a get pods",
        "gzip -dc a.gz",
        "tar tzf a.tgz",
        "awk -f a b",
        "wget -qO- localhost",
        "python -m pydoc json",
        "pytest --collect-only -q",
        "node <<E\n1\nE",
        "ssh a 'cat b'",
        "docker exec a cat b",
        "eval \"cat a\"",
    ];
    let reports = [
        "cd a && echo start; make -j$(nproc) $(cat flags) 2>&1 | tee log",
        "cat > a <<E\nb\nE\npytest",
        "cat <<E >a && pytest\nb\nE",
        "sed -i s/a/b/ c && cargo test",
        "cat a | ./tool; git diff > b",
        "python -m pytest; python a.py",
        "git commit -m a && git push",
        "python --version && node --test; docker exec a make",
        "npm install; pip install a; go test ./...; docker build .",
    ];
    assert_eq!(reads.iter().find(|line| !read(line).shows), None);
    assert_eq!(reports.iter().find(|line| read(line).shows), None);
    assert!(read("cd a; cairn run --budget 900 -- make").calls_run && !read("cairn runs").calls_run);
}

#[test]
fn the_work_of_a_line_is_the_same_however_it_is_spelled() {
    let lines = [
        ("pytest -v 'a'", false),
        ("source env/bin/activate && git status && A=1 timeout 60 python -m pytest -v a 2>&1", false),
        ("ls; cairn run -- sh -c '.venv/bin/pytest -v a > log' && echo done", false),
        ("uv run pytest -v a 2>&1 | tee log", true),
        ("pytest -v a; echo $?", true),
        ("(pytest -v a) || true", true),
    ];
    for (line, hides_status) in lines {
        let command = read(line);
        assert_eq!(
            command.work,
            [Work { directory: Some("/p".into()), words: "pytest -v a".into() }],
            "{line}"
        );
        assert_eq!(command.hides_status, hides_status, "{line}");
    }
}

#[test]
fn past_a_limit_is_other() {
    for line in [
        format!("{}ls{}", "( ".repeat(5000), " )".repeat(5000)),
        format!("echo {}a{}", "$(".repeat(5000), ")".repeat(5000)),
        format!("{}ls", "nice ".repeat(3000)),
        format!("{}ls{}", "for a in {1..99}; do ".repeat(9), "; done".repeat(9)),
        format!("rm {}", "{a,b}".repeat(40)),
        format!("a=b;{} rm $a", "a=$a$a;".repeat(60)),
        "touch a{1..200} b{1..200}".into(),
        "ls;".repeat(100_000),
        "${[(\"".repeat(40_000),
    ] {
        let command = read(&line);
        assert_eq!(command.kind, Other, "{line:.40}");
        assert!(command.targets.len() <= limits::TARGETS);
    }
}

#[test]
fn mentions_tell_writing_from_naming() {
    let find = |text, line, directory: &str| {
        Mentions::of(&[text], read(line).git_lists).find("/p/src/a.py", &[directory.into()])
    };
    for (text, expected) in [
        ("reformatted src/a.py", Some(AsWritten)),
        ("\x1b[32mWrote\x1b[0m /p/src/a.py.", Some(AsWritten)),
        ("Created files:\n  - b.py\n  - ./src/a.py", Some(AsWritten)),
        ("patching file b/src/a.py", Some(AsWritten)),
        ("open('src/a.py', 'w')", Some(AsWritten)),
        ("M\tsrc/a.py", Some(InPassing)),
        (" src/a.py | 3 ++-", Some(InPassing)),
        (" create mode 100644 src/a.py", Some(InPassing)),
        ("\tdeleted:    src/a.py", Some(InPassing)),
        ("Created a.py", Some(InPassing)),
        ("src/a.py 12ms", Some(AsWritten)),
        ("build/gen > src/a.py", Some(AsWritten)),
        ("> src/a.py", Some(InPassing)),
        ("src/a.py 12ms (unchanged)", Some(InPassing)),
        ("would reformat src/a.py", Some(InPassing)),
        ("Generated b.py from a.py", Some(InPassing)),
        ("Created:\n b.py\nRead:\n a.py", Some(InPassing)),
        ("FAILED src/a.py::test_b - user created", Some(InPassing)),
        ("src/a.py:3: value created here", Some(InPassing)),
        ("[watch] src/a.py changed, updated", Some(InPassing)),
        ("open('b', 'w').write(open('a.py').read())", Some(InPassing)),
        ("wrote rc/a.py /src/a.py a.pyc", None),
    ] {
        assert_eq!(find(text, "make", "/p"), expected, "{text}");
    }
    assert_eq!(find("Created a.py", "make", "/p/src"), Some(AsWritten));
    assert_eq!(find(" src/a.py | 3 ++-", "git pull", "/p"), Some(AsWritten));
}
