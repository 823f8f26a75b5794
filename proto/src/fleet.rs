use crate::{DRY_RUNNER, Job, NATIVE_RUNNER, WorkerProfile};

impl Job {
    /// The kind of worker that can take this job.
    pub fn need(&self) -> String {
        let Some(spec) = &self.spec else { return DRY_RUNNER.to_owned() };
        match spec.model.as_ref().filter(|_| spec.runner == NATIVE_RUNNER) {
            Some(model) => native_need(&model.provider),
            None => spec.runner.clone(),
        }
    }
}

impl WorkerProfile {
    /// Every [`Job::need`] that this worker meets.
    pub fn needs_met(&self) -> Vec<String> {
        let runners = self.runners.iter().filter(|runner| *runner != NATIVE_RUNNER).cloned();
        let providers = self.providers.iter().map(|offer| native_need(&offer.name));
        providers.chain(runners).chain([DRY_RUNNER.to_owned()]).collect()
    }
}

fn native_need(provider: &str) -> String {
    format!("{NATIVE_RUNNER}/{}", provider.to_lowercase())
}

/// A [`Job::need`] in words.
pub fn worker_for(need: &str) -> String {
    match need.split_once('/') {
        Some((NATIVE_RUNNER, provider)) => format!("a free worker that has the provider {provider}"),
        _ if need == DRY_RUNNER => "a free worker".into(),
        _ => format!("a free worker that has the runner {need}"),
    }
}
