use std::thread;
use std::time::Duration;

use super::*;

const BRIEF: SandboxLimits = SandboxLimits { memory_bytes: 1 << 30, stretch: Duration::from_millis(50), pool: None };
const SMALL: SandboxLimits = SandboxLimits { memory_bytes: 4 << 20, stretch: Duration::from_secs(120), pool: None };

fn on_engine_thread(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
}

#[track_caller]
fn assert_killed(body: &str, limits: SandboxLimits, words: &str) {
    let mut run = Run::of(&script(body), None, limits);
    assert_eq!(run.error().code(), ErrorCode::ScriptLimitExceeded, "{body}");
    assert_mentions(&run.error(), words);
    assert!(run.agents().is_empty() && run.failed_items().is_empty() && run.logs().len() <= 100, "{body}");
    assert_eq!(run.engine.settle(1, &Outcome::text(""), run.budget), []);
    assert_eq!(run.engine.unhandled_rejections(), []);
}

#[test]
fn nothing_outlasts_the_stretch() {
    for body in [
        "agent('never sent'); while (true) {}",
        "while (true) await null",
        "while (true) try { while (true) {} } catch {} finally { continue }",
        "while (true) try { new Promise(() => { while (true) {} }) } catch {}",
        "while (true) await parallel([() => { while (true) {} }])",
        "const again = () => Promise.resolve().then(again).catch(again); again(); return 1",
        "const again = () => { queueMicrotask(again); throw 1 }; again()",
        "/(a+)+$/.test('a'.repeat(60) + '!')",
        "const big = 'a'.repeat(1e6); while (true) try { big.toUpperCase() } catch {}",
        "while (true) log({ toJSON() { while (true) {} } })",
        "while (true) agent('p', { get label() { while (true) {} } })",
        "while (true) try { log({ toJSON() { while (true) {} } }) } catch {}",
        "return new Array(2 ** 32 - 1)",
        "return { toJSON() { while (true) {} } }",
        "throw { get name() { while (true) {} } }",
    ] {
        assert_killed(body, BRIEF, "more than 50ms");
    }
}

#[test]
fn nothing_outgrows_the_memory() {
    for body in [
        "const all = []; while (true) all.push({})",
        "let list; while (true) try { list = { list } } catch {}",
        "try { new ArrayBuffer(1e9) } catch {} return 'swallowed'",
        "return parallel([() => 'x'.repeat(1e8)])",
        "'ab'.repeat(1e6).split('').map(Object)",
        "const big = 'x'.repeat(1e5); while (true) agent(big)",
        "const big = 'x'.repeat(1e4); while (true) log(big)",
        "const big = 'x'.repeat(1e5); while (true) workflow('w', big)",
        "while (true) phase('p')",
        "const f = async () => { await null; await Promise.all([f(), f()]) }; await f()",
    ] {
        assert_killed(body, SMALL, "4 MiB");
    }
}

#[test]
fn a_breach_shows_where_the_script_was() {
    for (body, limits) in [("log('before');\nwhile (true) {}", BRIEF), ("log('before');\n'x'.repeat(1e8)", SMALL)] {
        let run = Run::of(&script(body), None, limits);
        assert_eq!((run.logs(), place(&run.error()).1), (vec!["before"], 3));
    }
}

#[test]
fn a_callback_that_runs_away_after_the_end_ends_it_again() {
    let mut run = Run::of(&script("agent('a').then(() => new ArrayBuffer(1e9)); return 1"), None, SMALL);
    assert!(
        matches!(run.echo().endings()[..], [Ok(_), Err(failure)] if failure.code() == ErrorCode::ScriptLimitExceeded)
    );
}

#[test]
fn what_was_handed_over_or_dropped_no_longer_counts() {
    let body =
        "for (let i = 0; i < 100; i++) { const cycle = { text: await agent('x'.repeat(2e5)) }; cycle.self = cycle }";
    assert_eq!(Run::of(&script(body), None, SMALL).echo().json(), "null");
}

#[test]
fn a_reply_too_large_for_the_memory_is_a_breach() {
    let mut run = Run::of(&script("await agent('a')"), None, SMALL);
    assert_eq!(run.settle(1, Outcome::text("x".repeat(5 << 20))).error().code(), ErrorCode::ScriptLimitExceeded);
}

#[test]
fn any_memory_limit_fails_cleanly() {
    let body = "return [await verify(new URL('a:b')), (1).toLocaleString(), new Date(0), structuredClone([])]";
    for memory_bytes in (0..600_000).step_by(12_000) {
        let mut run = Run::of(&script(body), None, SandboxLimits { memory_bytes, ..SMALL });
        run.answer_all(|_| Outcome::json(r#"{"real":true}"#));
        match run.endings()[..] {
            [Err(failure)] => assert_eq!(failure.code(), ErrorCode::ScriptLimitExceeded),
            _ => assert_eq!(run.result()[0]["total"], 2),
        }
    }
}

#[test]
fn ten_thousand_open_calls_fit_in_32_mib() {
    let body = "return (await parallel(Array.from({ length: 1e4 }, (_, i) => () => agent(`item ${i}`)))).at(-1)";
    let mut run = Run::of(&script(body), None, SandboxLimits { memory_bytes: 32 << 20, ..SMALL });
    assert_eq!(run.echo().result(), "re:item 9999");
}

#[test]
fn recursion_is_an_error_that_can_be_caught() {
    on_engine_thread(|| {
        let depth = "let depth = 0; const f = () => { depth++; f() }; try { f() } catch (e) { return [e.name, depth] }";
        assert_eq!(result(depth)[0], "RangeError");
        assert!(result(depth)[1].as_u64().unwrap() > 3_000);
        for body in [
            "const f = () => f() + 1; f()",
            "const f = async () => await f(); await f()",
            "const f = () => agent('p', { get label() { return f(), f } }); await f(); JSON.parse('['.repeat(1e6))",
            "eval('('.repeat(1e6))",
            "const f = () => log({ toJSON: f }); f(); throw 1",
        ] {
            assert!(matches!(error(body).code(), ErrorCode::ScriptError | ErrorCode::InvalidArgument), "{body}");
        }
        assert_eq!(Run::new("const f = () => parallel([f]); await f()").endings().len(), 1);
    });
}

#[test]
fn the_deepest_schemas_fit_on_the_stack() {
    on_engine_thread(|| {
        let body = "const $defs = {}; let nested = {};
            for (let i = 0; i < 6000; i++) $defs[i] = { $ref: `#/$defs/${(i + 1) % 6000}` };
            for (let i = 0; i < 95; i++) nested = { not: nested };
            return agent('p', { schema: { type: 'object', $defs, $ref: '#/$defs/0', not: nested } })";
        assert_eq!(result(body), "re:p");
    });
}

#[test]
fn of_scripts_that_share_memory_only_the_greedy_one_fails() {
    let limits = SandboxLimits { memory_bytes: 1 << 30, pool: Some(MemoryPool::leak(64 << 20)), ..SMALL };
    let holding = |mib: usize| {
        let body = format!(
            "const kept = new Uint8Array({mib} << 20); await agent('a'); return new Uint8Array(1 << 20).length"
        );
        Run::of(&script(&body), None, limits)
    };
    let (mut large, mut small) = (holding(24), holding(2));
    let greedy = Run::of(&script("const all = []; while (true) all.push(new Uint8Array(1 << 18))"), None, limits);
    assert_mentions(&greedy.error(), "share of the 64 MiB");
    assert_eq!(small.settle(1, Outcome::text("")).result(), 1 << 20);
    assert_mentions(&holding(24).error(), "share of the 64 MiB");

    drop((greedy, small));
    assert_eq!(large.settle(1, Outcome::text("")).result(), 1 << 20);
    drop(large);
    assert_eq!(holding(28).agents().len(), 1);
}
