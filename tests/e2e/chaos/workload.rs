//! Random workflows, and a model whose answers depend on nothing but what it is asked.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;

use crate::harness::*;

/// Each prompt holds the answers that led to it, so a wrong or misplaced outcome changes the result. The last agent
/// lists the files, so a lost edit does too.
pub(super) fn workflow(seed: u64) -> String {
    let mut maker = Maker { rng: Rng::with_seed(seed), steps: 0 };
    let body = [(); 2].map(|()| maker.step(3)).join(", ");
    format!(
        "const ask = async (name, input) => {{
           const tag = `s{seed}-${{name}}`;
           const answer = await agent(`<<${{tag}}>> ${{input}}`, {{ label: tag }});
           log(tag);
           return answer.trim();
         }};
         const chain = (...steps) => async (path, input) => {{
           for (const step of steps) input = await step(path, input);
           return input;
         }};
         return [await chain({body})('', 'start'), await ask('files', '')];"
    )
}

struct Maker {
    rng: Rng,
    steps: u32,
}

impl Maker {
    /// A function of the path to it and of its input.
    fn step(&mut self, depth: u32) -> String {
        self.steps += 1;
        let (number, width) = (self.steps, self.rng.usize(2..=4));
        let items = format!("{:?}", Vec::from_iter(0..width));
        match if depth == 0 { 0 } else { self.rng.u8(u8::from(depth == 3)..4) } {
            0 => format!("(path, input) => ask(`${{path}}{number}`, input)"),
            1 => format!("chain({}, {})", self.step(depth - 1), self.step(depth - 1)),
            2 => format!(
                "async (path, input) => (await parallel({items}.map(i => () => ({})(`${{path}}${{i}}-`, input)))).join()",
                self.step(depth - 1)
            ),
            _ => format!(
                "async (path, input) => (await pipeline({items}, i => ({})(`${{path}}${{i}}-`, input),
                   (first, i) => ({})(`${{path}}${{i}}-`, first))).join()",
                self.step(depth - 1),
                self.step(0)
            ),
        }
    }
}

/// A tool call that was cut off is made again, as a real model would.
pub(super) fn reply(request: &Request) -> Reply {
    let (tag, mut finished) = (&request.tag, request.results.iter().filter(|result| !result.contains("interrupted")));
    if let Some(run) = tag.strip_suffix("-files") {
        let list =
            Reply::call("bash", json!({ "command": format!("cat /dev/null {run}/* 2>/dev/null | sort | cksum") }));
        return finished.next_back().map_or(list, Reply::text);
    }
    let mut rng = Rng::with_seed(hash(tag));
    let put = Reply::call("store_put", json!({ "key": tag, "value": 1 }));
    let write = Reply::call("write", json!({ "path": tag.replacen('-', "/", 1), "content": format!("{tag}\n") }));
    let steps = [(put, 2), (write, 5)].into_iter().filter(|(_, rarity)| rng.u8(..*rarity) == 0);
    let next = steps.map(|(step, _)| step).nth(finished.count());
    next.unwrap_or_else(|| {
        let input = request.prompt.split_once(">> ").map_or("", |(_, rest)| rest.lines().next().unwrap_or_default());
        // Some are too large for Redis, and so go through a coordinator.
        let padding = if hash(tag).is_multiple_of(25) { 100_000 } else { 0 };
        Reply::text(format!("{:08x}{}", hash(&(tag, input)) as u32, " ".repeat(padding)))
    })
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
