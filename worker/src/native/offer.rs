//! The tools that a session offers its model.

use genai::chat::Tool;
use serde_json::Value;

use super::prompt;
use crate::{
    pool::{Pool, Shared},
    schema::{self, Dialect, OUTPUT_TOOL},
    tools::{self, ToolDefinition},
};

/// Sessions that have the same tools share them, since their schemas would be much of each one's memory.
#[derive(Default)]
pub(super) struct Offers(Pool<Vec<Tool>>);

impl Offers {
    /// The tools, and about how many bytes they add to a request. `output` is the parameters of the answer's tool.
    pub(super) async fn share(
        &self,
        definitions: Vec<&ToolDefinition>,
        output: Option<Value>,
        dialect: Dialect,
    ) -> (Shared<Vec<Tool>>, usize) {
        let described: Vec<_> = definitions.iter().map(|it| (&it.name, &it.description, &it.parameters)).collect();
        let key = serde_json::to_string(&(dialect == Dialect::Gemini, described, &output))
            .expect("a tool has only string keys");
        let make = async {
            let own = definitions.iter().map(|it| match tools::is_of_server(&it.name) {
                true => tool(&it.name, &it.description, schema::parameters(&it.parameters, dialect).0),
                false => tool(&it.name, &it.description, it.parameters.clone()),
            });
            // Last, so that the tools before it stay a prefix that other agents share.
            own.chain(output.map(|it| tool(OUTPUT_TOOL, prompt::OUTPUT_TOOL_DESCRIPTION, it))).collect()
        };
        let bytes = key.len();
        (self.0.share(key, false, |_| true, make).await, bytes)
    }
}

fn tool(name: &str, description: &str, parameters: Value) -> Tool {
    Tool::new(name).with_description(description).with_schema(parameters)
}
