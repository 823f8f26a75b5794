use convoke_proto::NATIVE_RUNNER;

use super::*;

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

fn models() -> Models {
    let anthropic = ProviderOffer {
        name: "anthropic".into(),
        models: vec!["claude-opus-4-5".into(), "claude-haiku-4-5".into()],
        id_prefixes: vec!["claude-".into()],
        families: pairs([("opus", "claude-opus-4-5"), ("haiku", "claude-haiku-4-5")]),
        default_model: "claude-opus-4-5".into(),
        ..Default::default()
    };
    let local = ProviderOffer { name: "local".into(), models: vec!["org/tiny:low".into()], ..Default::default() };
    Models { offers: vec![anthropic, local], missing_keys: pairs([("openai", "OPENAI_API_KEY")]), ..Default::default() }
}

/// The model and effort chosen, then any notice, or else the error.
fn choose(models: &Models, run_model: Option<&str>, choice: Choice<'_>, provider: Option<&str>) -> String {
    let (model, default_model) = models.for_run(run_model).unwrap();
    let run = RunStarted { model, default_model, runner: NATIVE_RUNNER.into(), ..Default::default() };
    let mut notices = String::new();
    match models.choose(choice, provider, &run, &mut |notice| notices += &notice) {
        Ok((model, effort)) => format!("{} {} {notices}", model.unwrap(), effort.name()).trim().to_owned(),
        Err(failure) => failure.message,
    }
}

#[test]
fn names_resolve_in_every_form() {
    let models = Models { aliases: pairs([("fast", "local/m0:low")]), ..models() };
    for (name, expected) in [
        ("local/anything", "local/anything"),
        ("LOCAL/a/b:high", "local/a/b high"),
        ("local/qwen:7b", "local/qwen:7b"),
        ("org/tiny:low", "local/org/tiny:low"),
        ("claude-next", "anthropic/claude-next"),
        ("Claude Haiku 4.5", "anthropic/claude-haiku-4-5"),
        ("Haiku:max", "anthropic/claude-haiku-4-5 max"),
        ("inherit", "anthropic/claude-opus-4-5"),
        ("fast", "local/m0 low"),
        ("fast:high", "local/m0 high"),
        ("m0", "local/m0"),
    ] {
        assert_eq!(choose(&models, None, Choice::Named(name), None), expected, "{name}");
    }
}

#[test]
fn what_does_not_resolve_says_how_to_fix_it() {
    for (name, fix) in
        [("openai/gpt", "Set OPENAI_API_KEY"), ("locl/m", "Did you mean \"local\"?"), ("mystery", "provider/id")]
    {
        let error = choose(&models(), None, Choice::Named(name), None);
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn families_follow_tiers_then_the_runs_provider() {
    let tiered = Models { tiers: pairs([("small", "local/s")]), ..models() };
    assert_eq!(choose(&tiered, None, Choice::Named("haiku"), None), "local/s");
    assert_eq!(choose(&tiered, None, Choice::Named("opus"), None), "anthropic/claude-opus-4-5");
    assert!(choose(&tiered, Some("local/m1"), Choice::Named("opus"), None).starts_with("local/m1  no model is set"));
    assert!(choose(&tiered, Some("local/m1"), Choice::Tier("big"), None).starts_with("local/m1  no model is set"));
}

#[test]
fn the_medium_tier_is_the_default_unless_the_run_chose_a_model() {
    let models = Models { default: Some("local/m1".into()), tiers: pairs([("medium", "local/mid")]), ..models() };
    assert_eq!(choose(&models, None, Choice::Default, None), "local/mid");
    assert_eq!(choose(&models, None, Choice::Named("inherit"), None), "local/m1");
    assert_eq!(choose(&models, Some("local/x:high"), Choice::Default, None), "local/x high");
}

#[test]
fn a_provider_option_moves_the_call() {
    assert_eq!(choose(&models(), None, Choice::Named("m2"), Some("local")), "local/m2");
    assert_eq!(choose(&models(), Some("local/m1"), Choice::Default, Some("local")), "local/m1");
    assert_eq!(choose(&models(), Some("local/m1"), Choice::Default, Some("anthropic")), "anthropic/claude-opus-4-5");
}

#[test]
fn an_outside_agent_is_given_its_own_names_for_models() {
    let agent = RunnerModels { tiers: pairs([("small", "tiny:low")]), ..Default::default() };
    let models = Models { default: Some("local/m1".into()), runners: [("agent".into(), agent)].into(), ..models() };
    let chosen = |runner: &str, choice, run_runner: &str, run_model: &str| {
        let run = RunStarted { runner: run_runner.into(), model: run_model.into(), ..Default::default() };
        let (model, effort) = models.choose_on(runner, choice, None, &run, &mut drop).unwrap();
        format!("{}:{}", model.unwrap_or_default(), effort.name())
    };
    assert_eq!(chosen("agent", Choice::Default, "agent", ""), ":");
    assert_eq!(chosen("agent", Choice::Default, "agent", "opus:high"), "opus:high");
    assert_eq!(chosen("agent", Choice::Named("Haiku"), "agent", "x/y"), "tiny:low");
    assert_eq!(chosen("agent", Choice::Named("haiku:max"), "agent", ""), "tiny:max");
    assert_eq!(chosen("agent", Choice::Tier("big"), "agent", "x/y"), "x/y:");
    assert_eq!(chosen("agent", Choice::Named("opus"), "agent", "opus"), "opus:");
    assert_eq!(chosen("agent", Choice::Named("their/own"), "agent", "x/y"), "their/own:");
    // A run's model stays with the run's runner.
    assert_eq!(chosen("agent", Choice::Named("inherit"), "native", "local/m1"), ":");
    assert_eq!(chosen("native", Choice::Default, "agent", "x/y"), "local/m1:");
}
