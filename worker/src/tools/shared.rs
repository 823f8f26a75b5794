//! `store_put` and `store_get`: the values that a run's agents share.

use convoke_store::{LeaseHandle, StoreError};

use super::{Arguments, Reply, output};

const LONGEST_KEY: usize = 1024;
const LARGEST_VALUE: usize = 1 << 20;

pub(super) async fn put(lease: &dyn LeaseHandle, arguments: &Arguments) -> Result<Reply, StoreError> {
    let (key, json) = match key(arguments).and_then(|key| Ok((key, value_json(arguments)?))) {
        Ok(entry) => entry,
        Err(error) => return Ok(Err(error)),
    };
    lease.put_shared(key, &json).await?;
    Ok(Ok(format!("Stored `{key}`.")))
}

pub(super) async fn get(lease: &dyn LeaseHandle, arguments: &Arguments) -> Result<Reply, StoreError> {
    let (key, offset) = match key(arguments).and_then(|key| Ok((key, arguments.count("offset")?))) {
        Ok(request) => request,
        Err(error) => return Ok(Err(error)),
    };
    let Some(json) = lease.get_shared(key).await? else { return Ok(Ok(format!("Nothing is stored under `{key}`."))) };
    Ok(Ok(output::page(&json, offset)))
}

fn key(arguments: &Arguments) -> Result<&str, String> {
    let key = arguments.text("key")?;
    (key.len() <= LONGEST_KEY).then_some(key).ok_or_else(|| format!("a key can be at most {LONGEST_KEY} bytes long"))
}

fn value_json(arguments: &Arguments) -> Result<String, String> {
    let json = arguments.value("value")?.to_string();
    if json.len() > LARGEST_VALUE {
        return Err("a value can be at most 1 MiB of JSON. Write it to a file and store the path".into());
    }
    Ok(json)
}
