//! Derives a JSON Schema from a type's own `Deserialize`, so that the two cannot drift apart.
//!
//! It knows nothing of the config. The schema may admit a value that the type then refuses, such as a malformed URL.

mod probe;

use std::cell::RefCell;
use std::marker::PhantomData;

use probe::{Finding, Kind, Probe, Step};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Ends the description of a type that holds itself.
const MAX_DEPTH: usize = 12;
/// Types of these names hold a credential, which the schema marks `writeOnly`.
const SECRET_TYPES: [&str; 4] = ["Credential", "Secret", "SecretBox", "Token"];

pub fn of<T: DeserializeOwned>() -> Value {
    Tracer(|probe| drop(probe.read(PhantomData::<T>))).describe(&[])
}

/// Widens `schema` to admit values of the JSON type `name` too.
pub fn admit(schema: &mut Value, name: &str) {
    match &mut schema["type"] {
        Value::Array(names) if !names.contains(&name.into()) => names.push(name.into()),
        one @ Value::String(_) if *one != name => *one = json!([one, name]),
        _ => {}
    }
}

pub fn admits(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|names| names.contains(&name.into()))
}

struct Tracer(fn(Probe));

impl Tracer {
    fn ask(&self, steps: &[Step], sample: Option<&Value>) -> Finding {
        let finding = RefCell::default();
        self.0(Probe { steps, sample, finding: &finding });
        finding.into_inner()
    }

    fn takes(&self, steps: &[Step], sample: &Value) -> bool {
        self.ask(steps, Some(sample)).refusal.is_none()
    }

    fn describe(&self, steps: &[Step]) -> Value {
        if steps.len() > MAX_DEPTH {
            return json!({});
        }
        let below = |step| self.describe(&[steps, &[step]].concat());
        let finding = self.ask(steps, None);
        let mut schema = match finding.kind {
            Kind::Any => json!({"type": self.types_taken(steps)}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::Unsigned(maximum) => {
                let mut schema = json!({"type": "integer", "minimum": u8::from(!self.takes(steps, &json!(0)))});
                if maximum < u64::MAX {
                    schema["maximum"] = maximum.into();
                }
                schema
            }
            Kind::Signed => json!({"type": "integer"}),
            Kind::Number => json!({"type": "number"}),
            Kind::Text => json!({"type": "string"}),
            Kind::List => json!({"type": "array", "items": below(Step::Item)}),
            Kind::Map => json!({"type": "object", "additionalProperties": below(Step::Key("key"))}),
            Kind::Struct(fields) => {
                let properties = fields.iter().map(|field| ((*field).to_owned(), below(Step::Key(field)))).collect();
                let required = self.required(steps, &properties);
                let mut schema = json!({"type": "object", "properties": properties});
                if !required.is_empty() {
                    schema["required"] = required.into();
                }
                schema
            }
            Kind::Enum(names) if names.iter().all(|name| self.takes(steps, &json!(name))) => {
                json!({"type": "string", "enum": names})
            }
            Kind::Enum(_) => json!({"type": ["string", "object"]}),
        };
        if finding.is_optional {
            admit(&mut schema, "null");
            schema.get_mut("enum").and_then(Value::as_array_mut).into_iter().for_each(|names| names.push(Value::Null));
        }
        let mut names = finding.type_name.split(|letter: char| !letter.is_alphanumeric());
        if matches!(finding.kind, Kind::Text) && names.any(|name| SECRET_TYPES.contains(&name)) {
            schema["writeOnly"] = true.into();
        }
        schema
    }

    /// Text is always admitted, since no sample could hit every type's words.
    fn types_taken(&self, steps: &[Step]) -> Vec<&'static str> {
        let samples = [
            ("boolean", json!(true)),
            ("boolean", json!(false)),
            ("integer", json!(1)),
            ("number", json!(0.5)),
            ("array", json!([])),
            ("object", json!({})),
            ("null", Value::Null),
        ];
        let fits = |sample| self.ask(steps, Some(sample)).refusal.is_none_or(|why| missing_field(&why).is_some());
        let taken = samples.iter().filter(|(_, sample)| fits(sample)).map(|(name, _)| *name);
        let mut names: Vec<_> = ["string"].into_iter().chain(taken).collect();
        names.dedup();
        names
    }

    /// A struct names one missing field at a time, so each is filled in to learn of the next.
    fn required(&self, steps: &[Step], properties: &Map<String, Value>) -> Vec<String> {
        let (mut given, mut required) = (json!({}), Vec::new());
        while let Some(refusal) = self.ask(steps, Some(&given)).refusal
            && let Some((field, schema)) = missing_field(&refusal).and_then(|field| properties.get_key_value(field))
            && !required.contains(field)
        {
            given[field] = example(schema);
            required.push(field.clone());
        }
        required
    }
}

fn missing_field(refusal: &str) -> Option<&str> {
    refusal.strip_prefix("missing field `")?.strip_suffix('`')
}

fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("boolean") => json!(true),
        Some("integer" | "number") => json!(1),
        Some("array") => json!([]),
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Value::Object(required.map(|field| (field.to_owned(), example(&schema["properties"][field]))).collect())
        }
        _ => schema["enum"].get(0).cloned().unwrap_or_else(|| json!("a")),
    }
}
