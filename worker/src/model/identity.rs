//! What a provider calls a reply, and the model that it says made it.

use serde_json::Value;

use crate::text::clip;

const LONGEST: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct Identity {
    pub id: String,
    pub model: String,
}

impl Identity {
    /// Every API names both in its first frame: Anthropic under `message`, and the Responses API under `response`.
    pub(super) fn read(&mut self, frame: &Value) {
        let find = |keys: [&str; 2]| {
            let places = [&frame["message"], &frame["response"], frame];
            let found = places.into_iter().flat_map(|place| keys.map(|key| place[key].as_str())).flatten().next();
            clip(found.unwrap_or_default(), LONGEST).into_owned()
        };
        if self.model.is_empty() {
            *self = Self { id: find(["id", "responseId"]), model: find(["model", "modelVersion"]) };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_api_names_its_reply_in_its_own_place() {
        let named = json!({ "id": "r", "model": "m" });
        let gemini = json!({ "responseId": "r", "modelVersion": "m" });
        for first in [json!({ "message": named }), json!({ "response": named }), gemini, named] {
            let mut identity = Identity::default();
            [json!({ "type": "ping" }), first, json!({ "id": "later" })].iter().for_each(|frame| identity.read(frame));
            assert_eq!([identity.id, identity.model], ["r", "m"]);
        }
    }
}
