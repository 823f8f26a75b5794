//! What becomes of a call whose agent has used up its repairs without a valid answer.

use convoke_proto::{ErrorCode, Failure, Outcome, Reply, ToolCall};
use serde_json::{Map, Value};

use super::{OUTPUT_TOOL, Schema};
use crate::text::clip;

pub(crate) const REPAIRS: u32 = 2;

impl Schema {
    /// The latest answer that can be made to fit, or else what was wrong with the last one.
    pub(crate) fn last_resort<'a>(
        &self,
        replies: impl DoubleEndedIterator<Item = &'a Reply>,
    ) -> Result<Outcome, Failure> {
        let mut replies = replies.rev().peekable();
        let last = replies.peek().map(|last| self.fault_of(last)).unwrap_or_default();
        // A piece of a reply that was cut off could pass for the whole answer.
        let recovered = replies.filter(|reply| !reply.truncated).find_map(|reply| {
            let calls = reply.tool_calls.iter().rev().filter(|call| call.name == OUTPUT_TOOL);
            calls.filter_map(|call| self.rescue(arguments(call).ok()?)).next().or_else(|| self.recover(&reply.text))
        });
        recovered.map(|value| Outcome::json(value.to_string())).ok_or_else(|| {
            let message = format!("no answer fitted the schema, even after {REPAIRS} repairs. The last {last}");
            Failure::new(ErrorCode::SchemaNoncompliance, message)
        })
    }

    fn fault_of(&self, reply: &Reply) -> String {
        match reply.tool_calls.iter().rfind(|call| call.name == OUTPUT_TOOL) {
            _ if reply.truncated => "was cut off at the output limit".to_owned(),
            Some(call) => {
                let faults = arguments(call).and_then(|value| self.check(&value)).err().unwrap_or_default();
                format!("had these faults: {}", faults.replace('\n', "; "))
            }
            None => format!("was {:?}", clip(&reply.text, 300)),
        }
    }
}

/// The error is written for the model.
pub(crate) fn arguments(call: &ToolCall) -> Result<Value, String> {
    serde_json::from_str::<Map<String, Value>>(&call.arguments_json).map(Value::Object).map_err(|error| {
        let (error, sent) = (error.to_string(), clip(&call.arguments_json, 500));
        format!(
            "The arguments are not a valid JSON object ({}), so nothing was run. You sent: {sent}",
            clip(&error, 200)
        )
    })
}
