//! Reads and writes a piece as `false`, `true` or a map of its settings.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::ProjectRoot;

/// Stands for `Option<T>` in the schema.
pub(super) struct Piece<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for Piece<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Piece_{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        schema.insert("type".into(), json!(["object", "boolean"]));
        schema
    }
}

/// What a word such as `off` means.
pub(super) fn switch(word: &str) -> Option<bool> {
    match word.trim().to_lowercase().as_str() {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" | "none" => Some(false),
        _ => None,
    }
}

pub(super) fn serialize<T: Serialize, S: Serializer>(
    piece: &Option<T>,
    to: S,
) -> Result<S::Ok, S::Error> {
    match piece {
        Some(settings) => settings.serialize(to),
        None => to.serialize_bool(false),
    }
}

pub(super) fn deserialize<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    from.deserialize_any(Piece(PhantomData))
}

impl<'de, T: Default + Deserialize<'de>> Visitor<'de> for Piece<T> {
    type Value = Option<T>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("true, false or a map of settings")
    }

    fn visit_bool<E: de::Error>(self, on: bool) -> Result<Option<T>, E> {
        Ok(on.then(T::default))
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Option<T>, E> {
        let on = switch(word).ok_or_else(|| E::invalid_value(de::Unexpected::Str(word), &self))?;
        self.visit_bool(on)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Option<T>, A::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(map)).map(Some)
    }
}

pub(super) fn project_root<'de, D: Deserializer<'de>>(from: D) -> Result<ProjectRoot, D::Error> {
    let by_switch = |on| if on { ProjectRoot::Workspace } else { ProjectRoot::Off };
    match Value::deserialize(from)? {
        Value::Bool(on) => Ok(by_switch(on)),
        Value::String(text) => {
            Ok(switch(&text).map_or(ProjectRoot::Folder(text.into()), by_switch))
        }
        _ => Err(de::Error::custom("expected true, false or a folder")),
    }
}

pub(super) fn show_project_root<S: Serializer>(
    root: &ProjectRoot,
    to: S,
) -> Result<S::Ok, S::Error> {
    match root {
        ProjectRoot::Folder(folder) => folder.serialize(to),
        other => to.serialize_bool(*other == ProjectRoot::Workspace),
    }
}
