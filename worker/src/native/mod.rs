//! The runner that hosts a session in the worker itself.

mod calls;
mod compact;
mod exchange;
mod gateway;
mod history;
mod offer;
pub(crate) mod prompt;
mod record;
mod session;

use std::sync::Arc;

use convoke_proto::{AgentSpec, ErrorCode, Job, MessageSource, Outcome};
use convoke_store::SharedState;

pub(crate) use self::{exchange::DEFAULT_STALL, history::user, prompt::GUIDANCE_FILES, record::Record};
use self::{gateway::Gateways, offer::Offers, session::Session};
use crate::{
    Api, Providers, WorkerConfig,
    control::{Control, Halt},
    sandbox::Host,
    schema::{Dialect, Schemas},
    site::{Access, Site},
    sync::blocking,
    tools::{SharedTools, ToolScope, Toolbox},
};

pub(crate) struct Native {
    providers: Providers,
    gateways: Gateways,
    offers: Offers,
    host: Arc<Host>,
    tools: Arc<SharedTools>,
}

impl Native {
    pub(crate) fn new(config: WorkerConfig, state: Arc<dyn SharedState>) -> Self {
        let WorkerConfig { providers, host, tools, .. } = config;
        Self { providers, gateways: Gateways::new(state), offers: Offers::default(), host, tools }
    }

    pub(crate) async fn run(
        &self,
        job: &Job,
        spec: &AgentSpec,
        control: &mut Control,
        site: &mut Site,
        record: &mut Record,
        schemas: &Schemas,
    ) -> Result<Outcome, Halt> {
        let has_transcript = record.load(job).await?;
        control.messages.extend(job.messages.iter().skip(record.history.messages_read as usize).cloned());
        control.proceed()?;
        let model =
            spec.model.as_ref().ok_or_else(|| Halt::failed(ErrorCode::ModelNotFound, "the call has no model"))?;
        let successor = self.providers.successor();
        let providers = successor.as_deref().unwrap_or(&self.providers);
        let provider = providers.serving(model)?;
        let gateway = self.gateways.to(provider)?;
        let fuse = gateway.fuse(&job.run_id);
        let schema = schemas.compile(&spec.schema_json)?;
        let inherited = match job.carries_on.as_ref().filter(|_| !has_transcript) {
            Some(from) => record.inheritance(from, spec.isolation()).await?,
            None => Vec::new(),
        };

        let saved = inherited.iter().rev().find_map(|entry| entry.edits.clone()).or_else(|| record.edits.clone());
        saved.into_iter().for_each(|edits| site.carry_on_from(*edits));
        let place = site.enter(&mut record.progress, control).await?;
        let location = prompt::location(spec, &place.cwd, place.is_copy);
        let mut toolbox = Toolbox::new(self.host.clone(), ToolScope::of(job, spec, &place), record.handle.clone());
        if self.tools.starts_programs() {
            site.open(Access::Write, control).await?;
        }
        let notes = toolbox.equip(&self.tools, &place.preview, control).await?;
        record.progress.notices.clone_from(&notes);
        let guidance = blocking(move || prompt::guidance(&place.preview.root, &place.preview.cwd)).await;
        let dialect = if provider.api == Api::Gemini { Dialect::Gemini } else { Dialect::Common };

        let mut opening: Vec<_> =
            (guidance.into_iter().chain([location.clone()]).chain(notes.iter().map(|it| prompt::missing_tools(it))))
                .map(|text| user(MessageSource::Runner, text))
                .chain(prompt::task(spec).map(|(source, text)| user(source, text)))
                .collect();
        let output = schema.as_ref().map(|schema| {
            let (parameters, lossy) = schema.offer(dialect);
            opening.push(user(MessageSource::Runner, prompt::output_instruction(lossy.then_some(&spec.schema_json))));
            parameters
        });

        let (tools, tool_bytes) = self.offers.share(toolbox.definitions(), output, dialect).await;
        let mut session = Session {
            spec,
            model,
            provider,
            facts: providers.facts(model),
            gateway: &gateway,
            fuse,
            schema: schema.as_deref(),
            toolbox: &mut toolbox,
            tools: &tools,
            fixed_bytes: (prompt::SYSTEM.len() + tool_bytes) as u64,
            location,
            control,
            site,
            record,
        };
        let result = async {
            if !inherited.is_empty() {
                session.inherit(inherited).await?;
            }
            let unopened = session.record.history.entries == 0;
            session.record.save(opening.into_iter().filter(|_| unopened)).await?;
            session.run().await
        };
        let result = result.await;
        toolbox.close().await;
        gateway.limiter.flush().await;
        result
    }
}
