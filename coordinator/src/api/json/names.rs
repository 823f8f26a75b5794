//! The schemas of the fields that hold one of a few names.

use convoke_proto::{AgentStatus, PauseReason, RunStatus};
use serde_json::Value;
use utoipa::openapi::{Object, ObjectBuilder, Type, schema::SchemaType};

pub(crate) fn run_status() -> Object {
    one_of(names(RunStatus::name))
}

pub(crate) fn agent_status() -> Object {
    one_of(names(AgentStatus::name))
}

pub(crate) fn pause_reason() -> Object {
    let nullable = SchemaType::from_iter([Type::String, Type::Null]);
    let values = names(PauseReason::name).map(Value::from).chain([Value::Null]);
    ObjectBuilder::new().schema_type(nullable).enum_values(Some(values)).build()
}

pub(super) fn question_kind() -> Object {
    one_of(["confirm", "input", "select"])
}

/// Those of an enum's values, without the unspecified one.
fn names<E: TryFrom<i32>>(name: fn(E) -> &'static str) -> impl Iterator<Item = &'static str> {
    (1..).map_while(|number| E::try_from(number).ok()).map(name)
}

fn one_of(names: impl IntoIterator<Item = &'static str>) -> Object {
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).build()
}
