//! Making up values for a schema. They are good guesses, which the caller validates.

use serde_json::{Map, Value, json};

use super::{
    merge::{Keywords, add, flatten, item, list, property, types},
    pattern,
};

const MAX_DEPTH: usize = 48;
/// Below this depth a value has only what it must, which is how a recursive schema ends.
const FULL_DEPTH: usize = 6;
const MAX_VALUES: usize = 50_000;
/// A long string counts as many values.
const BYTES_PER_VALUE: usize = 64;
const VARIANTS: usize = 6;

/// Full values first, so that a script's later stages have something to work on, then bare ones.
pub(super) fn candidates(root: &Value) -> impl Iterator<Item = Value> {
    [FULL_DEPTH, 0].into_iter().flat_map(move |full_depth| {
        (0..VARIANTS).filter_map(move |variant| {
            Sampler { root, full_depth, values_left: MAX_VALUES }.value(root, Place { name: "", depth: 0, variant })
        })
    })
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// The nearest property's name, which makes a string readable.
    name: &'a str,
    depth: usize,
    /// Different variants give different values, where the schema has several.
    variant: usize,
}

struct Sampler<'a> {
    root: &'a Value,
    full_depth: usize,
    values_left: usize,
}

impl Sampler<'_> {
    fn value(&mut self, schema: &Value, place: Place) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        if schema == false || place.depth > MAX_DEPTH {
            return None;
        }
        let mut flat = flatten(self.root, schema);
        let inner = Place { depth: place.depth + 1, ..place };
        if let Some(Value::Array(mut branches)) = flat.remove("oneOf").or_else(|| flat.remove("anyOf")) {
            // A null would leave the script nothing to work on, but it is the quickest end to a recursion.
            branches.sort_by_key(|branch| (branch["type"] == "null") == (place.depth < self.full_depth));
            let first = place.variant.checked_rem(branches.len())?;
            branches.rotate_left(first);
            let rest = Value::Object(flat);
            return branches.into_iter().find_map(|branch| self.value(&json!({ "allOf": [rest, branch] }), inner));
        }
        if let (Some(condition), Some(then)) = (flat.remove("if"), flat.remove("then"))
            && place.variant.is_multiple_of(2)
        {
            return self.value(&json!({ "allOf": [flat, condition, then] }), inner);
        }
        if let Some(constant) = flat.remove("const") {
            return Some(constant);
        }
        let choices = list(&flat, "enum");
        if !choices.is_empty() {
            return Some(choices[place.variant % choices.len()].clone());
        }
        let kinds = types(&flat);
        let default = if place.name.is_empty() { "object" } else { "string" };
        match kinds.iter().find(|kind| **kind != "null").or(kinds.first()).copied().unwrap_or(default) {
            "object" => self.object(flat, inner),
            "array" => self.array(&flat, inner),
            "integer" => Some(number(&flat, true, place.variant)),
            "number" => Some(number(&flat, false, place.variant)),
            "boolean" => Some(place.variant.is_multiple_of(2).into()),
            "null" => Some(Value::Null),
            _ => {
                let length = count(&flat, "minLength").unwrap_or(0);
                self.values_left = self.values_left.checked_sub(length / BYTES_PER_VALUE)?;
                Some(string(&flat, place).into())
            }
        }
        .or_else(|| (schema["type"].as_array()?.contains(&"null".into())).then_some(Value::Null))
    }

    fn object(&mut self, mut flat: Keywords, place: Place) -> Option<Value> {
        if let Some(Value::Object(dependent)) = flat.remove("dependentRequired") {
            dependent.values().for_each(|names| add(&mut flat, "required", names));
        }
        let required: Vec<_> = list(&flat, "required").iter().filter_map(Value::as_str).collect();
        let declared = flat.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let least = count(&flat, "minProperties").unwrap_or(0);
        let most = if place.depth <= self.full_depth { count(&flat, "maxProperties") } else { Some(least) };
        let mut spare = most.unwrap_or(usize::MAX).saturating_sub(required.len());

        let mut object = Map::new();
        let mut member =
            |name: &str| self.value(property(&flat, name).unwrap_or(&Value::Null), Place { name, ..place });
        for name in declared.map(String::as_str).chain(required.iter().copied()) {
            if required.contains(&name) && !object.contains_key(name) {
                object.insert(name.to_owned(), member(name)?);
            } else if spare > 0
                && !object.contains_key(name)
                && let Some(value) = member(name)
            {
                object.insert(name.to_owned(), value);
                spare -= 1;
            }
        }
        for index in object.len()..least {
            let name = format!("key{index}");
            let value = member(&name)?;
            object.insert(name, value);
        }
        Some(object.into())
    }

    fn array(&mut self, flat: &Keywords, place: Place) -> Option<Value> {
        let least = count(flat, "minItems").unwrap_or(0).max(usize::from(flat.contains_key("contains")));
        let tuple = list(flat, "prefixItems").len().max(list(flat, "items").len());
        let wanted = if place.depth <= self.full_depth { least.max(tuple).max(1) } else { least };
        let mut items = Vec::new();
        for index in 0..wanted.min(count(flat, "maxItems").unwrap_or(usize::MAX)) {
            let schema = item(flat, index).unwrap_or(&Value::Null);
            let contained = flat.get("contains").filter(|_| index == 0).map(|also| json!({ "allOf": [schema, also] }));
            match self.value(contained.as_ref().unwrap_or(schema), Place { variant: place.variant + index, ..place }) {
                Some(value) => items.push(value),
                None => break,
            }
        }
        (items.len() >= least).then(|| items.into())
    }
}

fn count(flat: &Keywords, keyword: &str) -> Option<usize> {
    flat.get(keyword)?.as_f64().map(|count| count as usize)
}

/// The multiples of a step that lie within the bounds, counted from the one nearest to 1.
fn number(flat: &Keywords, integer: bool, variant: usize) -> Value {
    let bound = |keyword| flat.get(keyword).and_then(Value::as_f64);
    // In draft 4 an exclusive bound is a flag beside the plain one.
    let exclusive = |keyword, plain| if flat.get(keyword)? == true { bound(plain) } else { bound(keyword) };
    let (above, below) = (exclusive("exclusiveMinimum", "minimum"), exclusive("exclusiveMaximum", "maximum"));
    let multiples = |step: f64| {
        let low = [bound("minimum").map(|it| (it / step).ceil()), above.map(|it| (it / step).floor() + 1.0)];
        let high = [bound("maximum").map(|it| (it / step).floor()), below.map(|it| (it / step).ceil() - 1.0)];
        (low.into_iter().flatten().fold(-9e15, f64::max), high.into_iter().flatten().fold(9e15, f64::min))
    };
    let step = match bound("multipleOf") {
        Some(step) if integer => (1..1000).map(|n| step * f64::from(n)).find(|it| it.fract() == 0.0).unwrap_or(step),
        Some(step) => step,
        None if integer => 1.0,
        None => (0..60)
            .map(|halvings| 0.5_f64.powi(halvings))
            .find(|&step| multiples(step).1 - multiples(step).0 >= variant as f64)
            .unwrap_or(1.0),
    };
    let (low, high) = multiples(step);
    if low >= high
        && !integer
        && flat.get("multipleOf").is_none()
        && let Some(only) = flat.get("minimum").filter(|_| above.is_none())
    {
        return only.clone();
    }
    let start = (1.0 / step).ceil().min(high).max(low);
    let up = start + variant as f64;
    let value = if up <= high { up } else { (high - variant as f64).max(low) } * step;
    if value.fract() == 0.0 && value.abs() < 9e15 { json!(value as i64) } else { json!(value) }
}

fn string(flat: &Keywords, Place { name, variant, .. }: Place) -> String {
    let least = count(flat, "minLength").unwrap_or(0);
    if let Some(pattern) = flat.get("pattern").and_then(Value::as_str) {
        // For a pattern with look-around, an example in the schema is the best hope.
        let example = || list(flat, "examples").first().or(flat.get("default"))?.as_str().map(str::to_owned);
        if let Some(text) = pattern::matching(pattern, least.max(1), variant).or_else(example) {
            return text;
        }
    }
    let (nth, year) = (variant + 1, 2000 + variant);
    let text = match flat.get("format").and_then(Value::as_str).unwrap_or_default() {
        "date-time" => format!("{year}-01-01T00:00:00Z"),
        "date" => format!("{year}-01-01"),
        "time" => format!("00:00:{:02}Z", variant % 60),
        "duration" => format!("P{nth}D"),
        "email" | "idn-email" => format!("sample{nth}@example.com"),
        "hostname" | "idn-hostname" => format!("sample{nth}.example.com"),
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" => format!("https://example.com/{nth}"),
        "ipv4" => format!("192.0.2.{}", nth % 256),
        "ipv6" => format!("2001:db8::{nth:x}"),
        "uuid" => format!("00000000-0000-4000-8000-{nth:012x}"),
        "json-pointer" => format!("/{nth}"),
        _ => format!("sample {name} {nth}"),
    };
    // The end is kept, since that is where variants differ.
    let length = text.chars().count();
    let excess = length.saturating_sub(count(flat, "maxLength").unwrap_or(usize::MAX));
    text.chars().skip(excess).chain(std::iter::repeat_n('.', least.saturating_sub(length))).collect()
}
