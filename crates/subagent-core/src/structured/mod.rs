//! Answers in a given shape.

mod strict;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Provider, Request, RequestError, RunResult};

type Decode = fn(&Value) -> Result<(), serde_json::Error>;

/// A JSON Schema that the model is held to, and that its answer is checked against locally.
#[derive(Debug, Clone)]
pub struct OutputSchema {
    json: Value,
    validator: Arc<jsonschema::Validator>,
    /// A Rust type can ask more of a value than its schema says.
    decode: Option<Decode>,
}

/// Why a schema cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the output schema cannot be used: {0}")]
pub struct SchemaError(String);

impl OutputSchema {
    /// Takes `schema` as it is. Strict model endpoints want an object at the root, with every
    /// property required and `additionalProperties: false`.
    ///
    /// # Errors
    ///
    /// If it is no valid JSON Schema, or has a `$ref` to anything outside itself: none is fetched.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        if !schema.is_object() {
            return Err(SchemaError("it is not a JSON object".to_owned()));
        }
        let validator = jsonschema::options()
            .with_retriever(NoFetching)
            .build(&schema)
            .map_err(|error| SchemaError(error.to_string()))?;
        Ok(Self { json: schema, validator: Arc::new(validator), decode: None })
    }

    /// The schema.
    pub fn as_json(&self) -> &Value {
        &self.json
    }

    /// Says where `answer` is wrong without quoting it, since it may hold a secret.
    pub(crate) fn check(&self, answer: &str) -> Result<(), String> {
        let value = serde_json::from_str(answer)
            .map_err(|error| format!("the answer is not JSON: {error}"))?;
        self.validator
            .validate(&value)
            .map_err(|error| format!("the answer breaks the schema at {}", error.schema_path()))?;
        self.decode
            .map_or(Ok(()), |decode| decode(&value))
            .map_err(|_| "the answer matches the schema, but not the Rust type".to_owned())
    }
}

/// Explicit, because another crate in the build could switch jsonschema's own fetching on.
struct NoFetching;

impl jsonschema::Retrieve for NoFetching {
    fn retrieve(
        &self,
        _: &jsonschema::Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("a $ref outside the schema is never fetched".into())
    }
}

/// Why [`run_typed`] gave no value.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum TypedError {
    /// The type has no schema that a strict endpoint accepts.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The request was refused.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// The run did not complete. An answer of the wrong shape has the category `invalid-output`.
    #[error("{0}")]
    Stopped(Box<RunResult>),
}

// Strict mode wants an object at the root, which `T` need not be. Doc comments would reach the model.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Answer")]
struct Wrapped<T> {
    answer: T,
}

/// One whole delegation whose answer is a `T`, with the result that it came in.
///
/// The model is asked for `{"answer": T}` in the strict subset of JSON Schema. Doc comments on `T`
/// reach it as descriptions, but for those on a field whose type is a struct or enum of its own.
///
/// # Errors
///
/// If the run does not complete with a `T`; or, before anything starts, if `T` holds something
/// that strict mode cannot express, such as a map or a [`Value`].
pub async fn run_typed<T: JsonSchema + DeserializeOwned>(
    provider: &dyn Provider,
    request: Request,
) -> Result<(T, RunResult), TypedError> {
    let mut schema = OutputSchema::new(strict::schema_for::<Wrapped<T>>()?)?;
    schema.decode = Some(|value| Wrapped::<T>::deserialize(value).map(drop));
    let result = provider.run(request.with_output_schema(schema)).await?;
    match serde_json::from_str::<Wrapped<T>>(&result.text()) {
        Ok(Wrapped { answer }) if result.is_completed() => Ok((answer, result)),
        _ => Err(TypedError::Stopped(Box::new(result))),
    }
}
