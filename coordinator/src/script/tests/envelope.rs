use super::*;

fn refusal(source: &str) -> Failure {
    let failure = parse(&file(source)).expect_err("it parsed");
    assert_eq!(failure.code(), ErrorCode::ScriptValidationError);
    failure
}

fn run_file(source: &str) -> Run {
    Run::of(&file(source), Some("[7]"), SandboxLimits::default())
}

/// The ways people save a file, each with the number of lines it adds at the top.
fn savings(plain: &str) -> [(String, u32); 7] {
    [
        (plain.to_owned(), 0),
        (plain.replace('\n', "\r\n"), 0),
        (plain.replace('\n', "\r"), 0),
        (format!("\u{feff}{}", plain.replace('\n', "\r\n")), 0),
        (format!("#!/usr/bin/env convoke\n// 说明\n/* note */\n'use strict';\n{plain}"), 4),
        (format!("```js\n{plain}```\n"), 1),
        (format!("\u{feff}\r\n ````JavaScript \r\n#!/bin/é\r\n{plain}````\r\n\r\n"), 3),
    ]
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    for (source, above) in savings(&format!("{META}\nreturn await agent(`one\ntwo`) // ```\n")) {
        let mut run = run_file(&source);
        assert!(matches!(run.requests[0], Request::Agent { line, .. } if line == above + 3), "{source}");
        assert_eq!(run.echo().result(), "re:one\ntwo");
    }
}

#[test]
fn places_survive_however_it_was_saved() {
    for (source, above) in savings(&format!("{META}const 名 = 'é😀'; const = 1;\n")) {
        assert_eq!(place(&refusal(&source)), (ErrorCode::ScriptValidationError, above + 2, 23));
    }
    for (source, above) in savings(&format!("{META}`\n`;\nconst 名 = 'é😀'; missing;\n")) {
        assert_eq!(place(&run_file(&source).error()), (ErrorCode::ScriptError, above + 4, 17));
    }
}

#[test]
fn the_first_line_has_true_columns() {
    let source = format!("{} missing", META.trim_end());
    assert_eq!(place(&run_file(&source).error()), (ErrorCode::ScriptError, 1, META.len() as u32 + 1));
}

#[test]
fn an_error_shows_its_source_without_control_characters() {
    assert_eq!(
        refusal(&format!("{META}let a;\nlet a;")).to_string(),
        "SyntaxError: Identifier `a` has already been declared\n  at case.js:3:5\n  |\n3 | let a;\n  |     ^"
    );
    assert!(!error("/* \u{1b}[2J */ null.x").to_string().contains('\u{1b}'));
    assert!(error(&format!("'{0}'; missing; '{0}'", "x".repeat(100_000))).to_string().len() < 1_000);
}

#[test]
fn early_errors_are_refused() {
    let bodies = [
        "break",
        "/(/",
        "with (a) {}",
        "const x: number = 1",
        "class A { m() { this.#b } }",
        "}); (() => {",
        "f(",
        "`",
    ];
    for body in bodies {
        assert_eq!(place(&refusal(&format!("{META}{body}\n"))).1, 2, "{body}");
    }
}

#[test]
fn modules_are_refused() {
    for (body, words) in [
        ("import fs from 'fs'", "cannot import"),
        ("const f = () => import('fs')", "cannot import"),
        ("import.meta.url", "cannot import"),
        ("export function run() {}", "may export only"),
        ("export * from 'a'", "may export only"),
        ("export default class {}", "must be a function"),
    ] {
        assert_mentions(&refusal(&format!("{META}{body}")), words);
    }
}

#[test]
fn meta_is_read_kept_whole_and_visible() {
    let source = r"export const meta = {
        name: 'a' + `b` + ('c'), /* why */ description: 'x\ud800y', model: '', 'when': [-1.5, 2, null, true],
        phases: [{ title: 'One', detail: 'd' }, { title: 'Two', model: 'opus' }],
    }
    return meta.when";
    let meta = parse(&file(source)).unwrap().meta;
    assert_eq!((meta.name.as_str(), meta.description.as_str(), meta.model), ("abc", "x\u{fffd}y", None));
    let phases: Vec<_> = meta.phases.iter().map(|phase| (phase.title.as_str(), phase.model.as_deref())).collect();
    assert_eq!(phases, [("One", None), ("Two", Some("opus"))]);
    assert!(meta.json.contains(r#""when":[-1.5,2,null,true],"phases":[{"title":"One","detail":"d"}"#));
    assert_eq!(run_file(source).json(), "[-1.5,2,null,true]");
}

#[test]
fn bad_meta_is_refused_where_it_stands() {
    for (meta, words) in [
        ("name: 'n', description: ' '", "meta.description"),
        ("name: 1, description: 'd'", "meta.name"),
        ("name: 'n', description: 'd', model: 1", "meta.model"),
        ("name: 'n', description: 'd', phases: ['One']", "meta.phases"),
        ("name: NAME", "plain"),
        ("name: `${1}`", "plain"),
        ("name: 'a' + 1", "plain"),
        ("...other", "plain"),
        ("['name']: 'n'", "plain"),
        ("name() {}", "plain"),
        ("__proto__: null", "plain"),
        ("list: [, 1]", "plain"),
    ] {
        let failure = refusal(&format!("export const meta = {{\n{meta}\n}}"));
        assert_mentions(&failure, words);
        assert_eq!(place(&failure).1, 2, "{meta}");
    }
    for source in ["", "\n", "return 1", "const meta = {}", &format!("let a;\n{META}")] {
        assert_mentions(&refusal(source), "must begin with its meta");
    }
}

#[test]
fn meta_may_be_passed_beside_the_script() {
    let beside = |source: &str, meta: &str| Script { meta_json: Some(meta.into()), ..file(source) };
    let meta = r#"{"description":"d","name":"case"}"#;
    for source in ["return meta.name", &format!("{META}return meta.name")] {
        assert_eq!(Run::of(&beside(source, meta), None, SandboxLimits::default()).result(), "case");
    }
    assert_mentions(&parse(&beside(META, r#"{"name":"other"}"#)).unwrap_err(), "differs");
    assert_mentions(&parse(&beside("", "[]")).unwrap_err(), "meta.name");
    assert_mentions(&parse(&beside("", "{")).unwrap_err(), "passed with the script");
}

#[test]
fn a_default_export_is_called_with_args_after_the_body() {
    for body in [
        "export default async function ([n]) { return n + later }\n[].at(0); const later = 1",
        "export\ndefault function main([n]) { return n + args + main.x }; const args = 1; main.x = 0",
        "export default async ([n]) => n + 1",
        "const main = ([n]) => n + 1; export default main; // the end",
    ] {
        assert_eq!(run_file(&format!("{META}{body}")).result(), 8, "{body}");
    }
    assert_mentions(&error("export default 1"), "default export must be a function");
}

#[test]
fn every_global_can_be_shadowed() {
    let names = "agent parallel pipeline workflow phase log args budget cwd process console verify judgePanel \
                 loopUntilDry completenessCheck retry gate checkpoint URL Date";
    for name in names.split(' ') {
        assert_eq!(result(&format!("const {name} = 1; return {name}")), 1);
        assert_eq!(result(&format!("return {name}(); function {name}() {{ return 2 }}")), 2);
        assert_eq!(result(&format!("return typeof {name} === 'undefined'")), name == "args");
    }
}

#[test]
fn the_body_is_strict() {
    assert_mentions(&error("undeclared = 1"), "ReferenceError");
}

#[test]
fn args_is_any_json_value() {
    for args in [r#"{"b":1,"a":{"__proto__":2}}"#, "[1]", r#""{\"text\":1}""#, "0", "null", "false"] {
        let run = Run::of(&script("return args === undefined ? 'absent' : args"), Some(args), SandboxLimits::default());
        assert_eq!(run.json(), args);
    }
}

#[test]
fn size_and_nesting_are_limited() {
    assert_mentions(&refusal(&format!("{META}//{}", "x".repeat(1 << 20))), "1 MiB");
    let openers = [
        "(",
        "[",
        "{",
        "({a:",
        "!",
        "- ",
        "a=>",
        "a=",
        "a?b:",
        "if(a)",
        "new ",
        "await ",
        "do ",
        "`${",
        "f(",
        "l:",
        "(a=",
        "async(",
        "function f(){",
        "class A extends ",
        "[...",
        "(')',",
        "/(",
        "2**",
    ];
    for opener in openers {
        refusal(&format!("{META}{}", opener.repeat(20_000)));
    }
    refusal(&format!("{META}/{}/", "(?:[)]".repeat(30_000)));
    for body in ["[".repeat(600) + &"]".repeat(600), format!("a{}", ".b".repeat(30_000)), "!".repeat(30_000) + "a"] {
        assert_mentions(&refusal(&format!("{META}{body}")), "nests too deeply");
    }
    let reparsed = format!("{META}{}[{}]{}", "(a=".repeat(100), "1,".repeat(100_000), ")".repeat(100));
    assert_mentions(&refusal(&reparsed), "nests too deeply");
    let open = "([{".repeat(2_000);
    let prose =
        format!("/* {open} */ const r = /[`']/; // {open}\nreturn ('\\'{open}' + `\\`${{`{open}`}}{open}`).length");
    assert_eq!(result(&prose), 18_002);
    assert_eq!(result(&format!("return 0{}", "+1".repeat(30_000))), 30_000);
}
