use std::env;
use std::process::Command;

use super::*;

#[test]
fn there_is_no_clock_and_no_chance() {
    for route in [
        "Date.now()",
        "Date()",
        "Date(0)",
        "new Date()",
        "Math.random()",
        "new Date(0).constructor.now()",
        "new (class extends Date {})()",
        "Reflect.construct(Date, [])",
        "eval('new Date')",
        "Function('return Date.now()')()",
        "Reflect.construct = target => new target(); new Date(0).constructor()",
    ] {
        assert_mentions(&error(route), "a run must replay exactly");
    }
    let absent = "performance WeakRef FinalizationRegistry setTimeout setInterval crypto fetch require Temporal os std";
    for name in absent.split(' ') {
        assert_eq!(result(&format!("return typeof {name}")), "undefined", "{name}");
    }
    assert_eq!(result("return 'Date.now() and Math.random()'.length // new Date()"), 28);
    assert_eq!(result("Reflect.construct = target => new target(); return +new Date(5)"), 5);
}

#[test]
fn local_time_is_utc() {
    const ZONE: &str = "XXX-5:30";
    // The C library reads the zone from the environment, which a test cannot safely change in its own process.
    if env::var("TZ").as_deref() != Ok(ZONE) {
        let mut again = Command::new(env::current_exe().unwrap());
        let output =
            again.args(["--exact", "script::tests::builtins::local_time_is_utc"]).env("TZ", ZONE).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let noon = "2024-03-09T12:00:00.000Z";
    for date in [
        "2024, 2, 9, 12",
        "'2024-03-09T12:00'",
        "'2024-03-09 12:00'",
        "'March 9, 2024 12:00'",
        "'3/9/2024 12:00 PM'",
        "'2024-03-09T14:00:00+02:00'",
        "'Sat, 09 Mar 2024 07:00:00 EST'",
        "'9 Mar 2024 13:00 GMT+0100 (CET)'",
        "['2024-03-09T12:00']",
        "Object('2024-03-09T12:00')",
        "new Date('2024-03-09').setHours(12)",
        "new Date(1709985600000)",
        "Date.parse(new Date(1709985600000))",
    ] {
        assert_eq!(result(&format!("return new Date({date})")), noon, "{date}");
    }
    let body = "const d = new Date('2024-03-09T23:05:06Z');
        return [d.getDate(), d.getDay(), d.getHours(), d.getTimezoneOffset(), `${d}`, d.toLocaleString(), d instanceof Date,
                ...['', 'soon', '2024-13-45', undefined].map(it => `${new Date(it)}`)].join('|')";
    let shown = "9|6|23|0|Sat Mar 09 2024 23:05:06 GMT+0000 (Coordinated Universal Time)|3/9/2024, 11:05:06 PM|true";
    assert_eq!(result(body), format!("{shown}{}", "|Invalid Date".repeat(4)));
}

#[test]
fn a_stack_trace_does_not_depend_on_where_the_script_is_saved() {
    let trace = |path: &str| {
        let script = Script { path: path.into(), ..script("return new Error().stack") };
        Run::of(&script, None, SandboxLimits::default()).result()
    };
    assert!(trace("a.js").as_str().unwrap().contains(":2:"));
    assert_eq!(trace("a.js"), trace("/elsewhere/b.js"));
}

#[test]
fn cwd_is_the_runs() {
    assert_eq!(result("return [cwd, process.cwd(), process.env]"), json!(["/repo", "/repo", {}]));
}

#[test]
fn urls_follow_the_standard() {
    let body = "const u = new URL('../b?q=1 2#h', 'https://me:pw@WWW.Bücher.com:443/x/y/z');
        const before = [u.href, u.origin, u.searchParams.get('q'), u.searchParams.get('none')];
        u.searchParams.append('é', 'a&b'); u.hash = ''; u.port = 'bad'; u.pathname = 'p q'; u.username = u.password = '';
        const after = `${u}`; u.search = '?z=1';
        return [...before, after, [...u.searchParams], URL.canParse('/a'), URL.parse('/a'), (u.searchParams.delete('z'), u.search)]";
    let expected = json!([
        "https://me:pw@www.xn--bcher-kva.com/x/b?q=1%202#h",
        "https://www.xn--bcher-kva.com",
        "1 2",
        null,
        "https://www.xn--bcher-kva.com/p%20q?q=1+2&%C3%A9=a%26b",
        [["z", "1"]],
        false,
        null,
        ""
    ]);
    assert_eq!(result(body), expected);
    let body = "const p = new URLSearchParams('?b=1&a=2&b=3&c'); const all = p.getAll('b'); p.set('b', 4); p.sort();
        return [all, `${p}`, p.size, p.has('a', 3), [...p.keys()], `${new URLSearchParams({ a: 1 })}`, `${new URLSearchParams(p)}`]";
    assert_eq!(result(body), json!([["1", "3"], "a=2&b=4&c=", 3, false, ["a", "b", "c"], "a=1", "a=2&b=4&c="]));
    assert_mentions(&error("new URL('no scheme')"), "TypeError: Invalid URL");
}

#[test]
fn text_sorts_as_in_a_browser() {
    for (items, rest, sorted) in [
        ("b Z é a A", "", "a A b é Z"),
        ("z ä a", ", 'sv'", "a z ä"),
        ("z ä a", ", ['de', 'sv']", "a ä z"),
        ("a10 a9", ", undefined, { numeric: true }", "a9 a10"),
        ("a10 a9", ", 'en-u-kn'", "a9 a10"),
        ("Á a", ", 'en', { sensitivity: 'base' }", "Á a"),
        ("a A", ", 'en', { caseFirst: 'upper' }", "A a"),
    ] {
        assert_eq!(
            result(&format!("return '{items}'.split(' ').sort((x, y) => x.localeCompare(y{rest})).join(' ')")),
            sorted
        );
    }
    assert_eq!(
        result("return ['10', '9'].sort(new Intl.Collator('en', { numeric: true }).compare)"),
        json!(["9", "10"])
    );
    assert_mentions(&error("'a'.localeCompare('b', 'not a locale')"), "RangeError");
}

#[test]
fn numbers_are_written_as_in_en_us() {
    for (number, options, text) in [
        ("1234567.8915", "", "1,234,567.892"),
        ("-1e21", "", "-1,000,000,000,000,000,000,000"),
        ("1e-7", "", "0"),
        ("12345n", "", "12,345"),
        ("NaN", "", "NaN"),
        ("1.005", "maximumFractionDigits: 2", "1.01"),
        ("1234", "minimumFractionDigits: 1, useGrouping: false", "1234.0"),
        ("0.256", "style: 'percent'", "26%"),
        ("-1234.5", "style: 'currency', currency: 'USD'", "-$1,234.50"),
    ] {
        let body = format!(
            "const options = {{ {options} }};
            return [({number}).toLocaleString('en-US', options), Intl.NumberFormat('en-US', options).format({number})]"
        );
        assert_eq!(result(&body), json!([text, text]));
    }
}

#[test]
fn structured_clone_copies_deeply() {
    let body = "const a = { list: [1], map: new Map([[1, new Set([2])]]), date: new Date(5) }; a.self = a;
        const b = structuredClone(a); a.list.push(2); a.map.get(1).clear();
        return [b.list, [...b.map.get(1)], +b.date, b.self === b]";
    assert_eq!(result(body), json!([[1], [2], 5, true]));
    assert_mentions(&error("structuredClone({ f() {} })"), "DataCloneError");
}
