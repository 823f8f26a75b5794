use std::time::Duration;

use super::*;

const SAMPLES: [&str; 5] = [
    "export const meta = { name: 'a', description: 'b' + \"c\", phases: [{ title: `One` }] };\nphase('One');\nreturn agent(`é ${args}`, { label: 'x' })",
    "#!/usr/bin/env convoke\n/* 中 */ // note\nexport const meta = ({ 'name': 'a', description: 'b', n: -1.5 })\nexport default async function (args) { log(/a[}]/u); return parallel([() => agent('a')]) }\n",
    "```js\nexport const meta = { name: 'a', description: 'b', parameters: { n: { default: [1, null] } } }\nfor (const it of [1, 2]) if (it) await pipeline([it], x => agent('' + x, { model: 'm' }))\n```\n",
    "export const meta = {name:'a',description:'b'};export const helper = () => checkpoint('?');export default () => workflow('w', { a: helper() })",
    "export const meta = { name: 'a', description: 'b' };\nconst 😀 = 1; throw new Error('é' + agent(1))",
];
const WORDS: [&str; 16] = [
    "export ",
    "default ",
    "const meta",
    "import ",
    "await ",
    "return ",
    "async ",
    "function",
    "=>",
    "...",
    "${",
    "```\n",
    "/*",
    "//",
    "agent('a')",
    "class A",
];

#[test]
fn any_text_is_refused_with_its_place_or_is_a_script_throughout() {
    let limits = SandboxLimits { memory_bytes: 16 << 20, stretch: Duration::from_millis(50), pool: None };
    let check = move |text: &str| {
        let parsed = parse(&file(text)).map(|workflow| workflow.meta.value());
        let clean = text.replace("\r\n", "\n").replace('\r', "\n");
        let from_windows = parse(&file(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))));
        assert_eq!(from_windows.map(|workflow| workflow.meta.value()), parsed);
        let mut meta = match parsed {
            Ok(meta) => meta,
            Err(failure) => return assert!(place(&failure).1 as usize <= clean.split('\n').count()),
        };
        outline(&file(text)).unwrap();
        Run::of(&file(text), None, limits).echo();
        meta["parameters"] = json!({ "k": {} });
        let changed = with_meta(&file(text), Some(("parameters", meta["parameters"].clone()))).unwrap();
        assert_eq!(parse(&changed).unwrap().meta.value(), meta);
    };
    let fuzz = move || convoke_test_fuzz::texts(1_000, &SAMPLES, &WORDS, check);
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(fuzz).unwrap().join().unwrap();
}
