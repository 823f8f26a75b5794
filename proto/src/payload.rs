use std::mem::take;

use crate::{
    AgentSpec, CallIssued, CallSettled, ChildLoaded, Outcome, Record, RunFinished, RunStarted, Script,
    call_issued::Request, outcome, record::Kind, run_finished::Ending,
};

impl Record {
    /// Moves the large texts (sources, arguments, prompts, schemas, values) out into a record of their own.
    ///
    /// What stays is all that a run's state is folded from, so stores keep the two apart and most readers never
    /// touch the bulk. Merging the payload's encoding into this record restores it.
    pub fn take_payload(&mut self) -> Record {
        Record { at_ms: 0, kind: self.kind.as_mut().and_then(take_payload) }
    }
}

fn take_payload(kind: &mut Kind) -> Option<Kind> {
    Some(match kind {
        Kind::Started(started) => Kind::Started(Box::new(RunStarted {
            script: started.script.as_mut().map(take_source),
            args_json: started.args_json.take(),
            definitions: started.definitions.take(),
            ..RunStarted::default()
        })),
        Kind::ChildLoaded(child) => {
            Kind::ChildLoaded(ChildLoaded { call: 0, script: child.script.as_mut().map(take_source) })
        }
        Kind::Issued(issued) => {
            let Some(Request::Agent(spec)) = &mut issued.request else { return None };
            let spec = AgentSpec {
                prompt: take(&mut spec.prompt),
                schema_json: take(&mut spec.schema_json),
                role: take(&mut spec.role),
                ..AgentSpec::default()
            };
            Kind::Issued(Box::new(CallIssued { request: Some(Request::Agent(spec)), ..CallIssued::default() }))
        }
        Kind::Settled(settled) => {
            let outcome = settled.outcome.as_mut()?;
            let result = outcome.result.take_if(|result| !matches!(result, outcome::Result::Failure(_)));
            let outcome = Outcome { result, writes: take(&mut outcome.writes) };
            Kind::Settled(Box::new(CallSettled { outcome: Some(outcome), ..CallSettled::default() }))
        }
        Kind::Finished(RunFinished { ending: Some(Ending::ResultJson(result)), .. }) => {
            Kind::Finished(RunFinished { ending: Some(Ending::ResultJson(take(result))), ..RunFinished::default() })
        }
        Kind::Tree(tree) => Kind::Tree(take(tree)),
        _ => return None,
    })
}

fn take_source(script: &mut Script) -> Script {
    Script { path: String::new(), source: take(&mut script.source), meta_json: script.meta_json.take() }
}
