//! A call's key: a hash of what shapes its answer. Labels, phases, timeouts and retries do not.

use convoke_proto::{AgentSpec, Question, call_issued::Request};
use sha2::{Digest, Sha256};

pub(super) fn of(request: &Request) -> Vec<u8> {
    let (text, rest) = match request {
        Request::Agent(spec) => {
            let shape = AgentSpec {
                schema_json: spec.schema_json.clone(),
                model: spec.model.clone(),
                effort: spec.effort,
                runner: spec.runner.clone(),
                isolation: spec.isolation,
                tools: spec.tools.clone(),
                role: spec.role.clone(),
                ..AgentSpec::default()
            };
            (&spec.prompt, Request::Agent(shape))
        }
        Request::Question(question) => {
            let shape = Question { prompt: String::new(), timeout_ms: None, ..question.clone() };
            (&question.prompt, Request::Question(shape))
        }
    };
    // The prompt is hashed in place rather than copied. The encoding before it says where it ends, so no two calls
    // give the same bytes.
    let mut shape = Vec::new();
    rest.encode(&mut shape);
    Sha256::new().chain_update(&shape).chain_update(text).finalize()[..16].to_vec()
}
