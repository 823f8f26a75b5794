//! Writing to a script's `meta`, with the rest left as its author wrote it.

use convoke_proto::{Failure, Script};
use oxc_span::GetSpan;
use serde_json::Value;

use super::{analyse, literal, meta};

/// A script that holds its own `meta`, even if that was passed beside it, with one key set if `change` gives one.
pub(crate) fn with_meta(script: &Script, change: Option<(&str, Value)>) -> Result<Script, Failure> {
    let source = analyse(script, |workflow, program, _| {
        let mut text = program.source_text.to_owned();
        match (program.body.first().and_then(meta::declared_by), change) {
            (Some(_), None) => return script.source.clone(),
            (Some(inline), Some((key, value))) => match literal::property(inline, key).map(GetSpan::span) {
                Some(old) => text.replace_range(old.start as usize..old.end as usize, &value.to_string()),
                // On the line of the brace, so that errors still name the lines that the author sees.
                None => {
                    let brace = inline.without_parentheses().span().start as usize;
                    text.insert_str(brace + 1, &format!(" {key}: {value},"));
                }
            },
            (None, change) => {
                let mut meta = workflow.meta.value();
                change.into_iter().for_each(|(key, value)| meta[key] = value);
                text.insert_str(0, &format!("export const meta = {meta:#};\n\n"));
            }
        }
        text
    })?;
    Ok(Script { path: script.path.clone(), source, meta_json: None })
}
