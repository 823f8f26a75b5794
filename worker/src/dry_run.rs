//! The runner that calls no model and no tool.

use std::time::Duration;

use convoke_proto::{AgentSpec, ErrorCode, Outcome};

use crate::{
    control::{Control, Doing, Halt},
    schema::Schemas,
};

pub(crate) async fn run(
    spec: AgentSpec,
    delay: Duration,
    mut control: Control,
    schemas: &Schemas,
) -> Result<Outcome, Halt> {
    control.proceed()?;
    if !delay.is_zero() {
        // Boxed, since most dry runs have none.
        Box::pin(control.during(Doing::Delay, tokio::time::sleep(delay))).await?;
    }
    let Some(schema) = schemas.compile(&spec.schema_json)? else { return Ok(Outcome::text(spec.prompt)) };
    schema.sample().map(Outcome::json).map_err(|why| {
        let message = format!("the dry run could not make up a value that fits the schema: {why}");
        Halt::failed(ErrorCode::SchemaNoncompliance, message)
    })
}
