use super::*;

#[test]
fn values_cross_as_json_stringify_writes_them() {
    assert_eq!(Run::new("").json(), "null");
    let body = "const twice = {}; return { z: 1, a: [undefined, NaN, -0, 1e21], gone: undefined, method() {},
        date: new Date(0), own: { toJSON: () => 1 }, boxed: Object('s'), pair: [twice, twice], url: new URL('a:b') }";
    let json = r#"{"z":1,"a":[null,null,0,1e+21],"date":"1970-01-01T00:00:00.000Z","own":1,"boxed":"s","pair":[{},{}],"url":"a:b"}"#;
    assert_eq!(Run::new(body).json(), json);
}

#[test]
fn the_writer_agrees_with_json_stringify() {
    let body = r#"class Point { x = 1; #y = 2; get z() { return 3 } }
        const value = [{ b: 1, 2: 2, a: undefined, 1: Symbol(), [Symbol()]: 1 }, { a: undefined, b: [,] }, new Point(),
          '\0\b\t\n\f\r\x1f\x7f"\\/\u2028é😀', 0.1, -1e-7, 2 ** 53, -Infinity, true, Object(1), Object(false), /a/, [Symbol()],
          new Proxy([1], {}), new Proxy({ a: 1 }, {}), new Uint8Array(2), Object.assign(new Error('e'), { code: 1 }),
          { key: { toJSON: key => key }, list: [{ toJSON: key => key }], none: { toJSON() {} } }, { __proto__: null },
          JSON.parse('{"__proto__":1}'), { get a() { return 1 } }];
        log(JSON.stringify(value)); return value"#;
    let run = Run::new(body);
    assert_eq!(run.json(), run.logs()[0]);
}

#[test]
fn a_lone_surrogate_becomes_one_replacement_character() {
    let run = Run::new(
        r"const text = 'a😀'.slice(0, 2) + 'b\udc00😀\\ud800'; log(text); agent(text, { label: text });
          parallel([() => { throw new Error(text) }]); return { [text]: text }",
    );
    let text = "a\u{fffd}b\u{fffd}😀\\ud800";
    assert_eq!((run.logs()[0], run.prompts()[0], run.agents()[0].label.as_deref()), (text, text, Some(text)));
    assert_eq!(run.failed_items()[0].failure.as_ref().unwrap().message, text);
    assert_eq!(run.result(), json!({ text: text }));
}

#[test]
fn a_result_that_is_not_json_names_the_part() {
    for (body, words) in [
        ("return { done: {}, found: [1, { report: agent('a') }] }", "result.found[1].report is a promise"),
        ("const a = { b: {} }; a.b.c = a; return a", "result.b.c refers back"),
        ("return { n: 1n }", "result.n is a BigInt"),
        ("return () => 1", "result is a function"),
        ("return [() => agent('a')]", "result[0] is a function"),
        ("return Symbol()", "result is a symbol"),
        ("return { seen: new Set([1]) }", "result.seen is a Map or a Set"),
        ("let a = []; for (let i = 0; i < 1e5; i++) a = [a]; return a", "more than 100 levels"),
    ] {
        assert_mentions(&error(body), words);
        assert_eq!(error(body).code(), ErrorCode::ResultUnserializable);
    }
    assert_mentions(&error("return { toJSON() { throw new Error('mine') } }"), "mine");
}

#[test]
fn the_script_ends_once_while_calls_go_on() {
    let mut run = Run::new("agent('a').then(agent); return 1");
    assert!(matches!(run.requests[..], [Request::Agent { .. }, Request::Ended(_)]));
    assert_eq!(run.echo().prompts(), ["a", "re:a"]);
    assert_eq!(run.result(), 1);
}

#[test]
fn a_script_that_waits_on_nothing_does_not_end() {
    let run = Run::new("await new Promise(() => {})");
    assert_eq!((run.requests.len(), run.engine.stalled().code()), (0, ErrorCode::ScriptStalled));
}

#[test]
fn an_error_names_the_line_that_raised_it() {
    for (body, line) in [
        ("const a = null;\n\nreturn a.b;", 4),
        ("await agent('a');\nconst f = () =>\nJSON.parse('{');\nf()", 4),
        ("const r = await agent('a');\nconst { x } =\nr.none", 3),
        ("const r = null;\nfor (const x of r) {}", 3),
        ("const r = null, k = 1;\nlog(`a\nb ${r[k]}`)", 4),
        ("\nnew URL('nowhere')", 3),
        ("\nDate.now()", 3),
        ("\nlater;\nlet later", 3),
    ] {
        let (code, found, _) = place(&error(body));
        assert_eq!((code, found), (ErrorCode::ScriptError, line), "{body}");
    }
}

#[test]
fn columns_are_true_beside_loops_and_patterns() {
    for (body, column) in [
        ("const a = null, [b] = [], {c} = a", 27),
        ("let{a}={};for(const{b}of[]);do;while(0);missing;var[c]=[]", 41),
        ("export default function () {} missing", 31),
    ] {
        assert_eq!(place(&error(body)), (ErrorCode::ScriptError, 2, column), "{body}");
    }
    let body =
        "let n = 0\nfor (let [i] = [0]; i < 2; i++) n++\nif (!n) while (n) n--\nall: for (;;) break all\nreturn n";
    assert_eq!(result(body), 2);
}

#[test]
fn rejections_that_nothing_handled_are_listed_once() {
    let mut run = Run::new(
        "const late = Promise.reject(new Error('handled late'));
         const shared = Promise.reject(new Error('first')); shared.then(); shared.then();
         agent('refused'); agent(null); queueMicrotask(() => { throw new Error('last') });
         await agent('wait'); late.catch(() => {});
         const fatal = new Error('the ending'); Promise.reject(fatal); throw fatal",
    );
    run.settle(1, failed(ErrorCode::ModelNotFound)).settle(2, Outcome::text(""));
    let items = run.engine.unhandled_rejections();
    let messages: Vec<_> = items.iter().map(|item| item.failure.as_ref().unwrap().message.as_str()).collect();
    assert_eq!(messages, ["agent()'s prompt must be a string, not null.", "first", "last"]);
}

#[test]
fn logs_show_values() {
    let run = Run::new(
        "log('a'); log(1, null, undefined, { a: [1] }); console.warn('w'); console.error(new TypeError('e'));
         console.info(Symbol('s'), 1n); const a = { __proto__: null }; a.a = a; log(a); log(); log('é'.repeat(1e5))",
    );
    let short =
        ["a", r#"1 null undefined {"a":[1]}"#, "[warn] w", "[error] TypeError: e", "a symbol 1", "an object", ""];
    assert_eq!(run.logs()[..7], short);
    assert!(run.logs()[7].len() <= 64 << 10 && run.logs()[7].ends_with("é…"));
}

#[test]
fn tampering_with_built_ins_leaves_the_host_working() {
    let tamper = "const boom = () => { throw 'tampered' };
        for (const key of ['value', 'get', 'code', 'label', 'message', 'args', '0']) {
          Object.defineProperty(Object.prototype, key, { __proto__: null, get: boom, set: boom });
        }
        JSON.stringify = JSON.parse = Promise.prototype.then = WeakMap.prototype.get = WeakMap.prototype.set = boom;
        Object.assign = Object.defineProperty = Function.prototype.call = Array.prototype[Symbol.iterator] = boom;
        globalThis.Error = globalThis.TypeError = globalThis.Promise = boom;";
    let mut run = Run::new(&format!("{tamper} return [await agent('a', {{}})]"));
    assert_eq!(run.settle(1, Outcome::json(r#"{"n":1}"#)).json(), r#"[{"n":1}]"#);
    let mut run = Run::new(&format!("{tamper} await agent('a')"));
    assert_eq!(run.settle(1, failed(ErrorCode::ModelNotFound)).error().code(), ErrorCode::ModelNotFound);
    for body in [
        "await parallel([() => 1])",
        "await verify('a')",
        "new URLSearchParams('a=1').get('a')",
        "const { proxy, revoke } = Proxy.revocable({}, {}); revoke(); log(proxy); agent('p', proxy); throw proxy",
        "throw { get name() { agent('from a getter'); throw 1 }, toJSON: boom, toString: boom }",
    ] {
        let mut run = Run::new(&format!("{tamper} {body}"));
        assert_eq!(run.echo().error().code(), ErrorCode::ScriptError, "{body}");
        run.engine.unhandled_rejections();
    }
}
