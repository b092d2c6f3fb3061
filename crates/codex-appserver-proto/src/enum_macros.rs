//! The macros that generated enums are written in.

/// Expands to `$with` for a variant that has a payload, and to `$without` for one that has none.
macro_rules! by_payload {
    ([$payload:ty] [$($with:tt)*] [$($without:tt)*]) => { $($with)* };
    ([] [$($with:tt)*] [$($without:tt)*]) => { $($without)* };
}

macro_rules! tags {
    ($name:ident { $($tag:literal => $variant:ident,)* }) => {
        impl $name {
            /// The wire name of every known variant.
            pub const TAGS: &'static [&'static str] = &[$($tag),*];

            /// The wire name of this variant, or `None` if it is unrecognized.
            pub fn tag(&self) -> Option<&'static str> {
                match self {
                    $(Self::$variant { .. } => Some($tag),)*
                    Self::Unrecognized(_) => None,
                }
            }
        }
    };
}

/// An enum whose values are all strings.
macro_rules! string_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $tag:literal => $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            /// A value that the schema does not list.
            Unrecognized(String),
        }

        tags!($name { $($tag => $variant,)* });

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.serialize_str(match self {
                    $(Self::$variant => $tag,)*
                    Self::Unrecognized(tag) => tag,
                })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let tag = String::deserialize(input)?;
                Ok(match tag.as_str() {
                    $($tag => Self::$variant,)*
                    _ => Self::Unrecognized(tag),
                })
            }
        }
    };
}

/// An enum with payloads. They pass through `Value`, so each is compiled for one format only.
macro_rules! tagged_enum {
    ($(#[$doc:meta])* $name:ident($tagging:expr) {
        $($(#[$variant_doc:meta])* $tag:literal => $variant:ident $(($payload:ty))?,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant $(($payload))?,)*
            /// A whole value whose tag the schema does not list.
            Unrecognized(serde_json::Value),
        }

        tags!($name { $($tag => $variant,)* });

        impl $name {
            fn to_json(&self) -> serde_json::Result<serde_json::Value> {
                Ok(match self {
                    $(by_payload!([$($payload)?] [Self::$variant(payload)] [Self::$variant]) => {
                        let payload =
                            by_payload!([$($payload)?] [Some(serde_json::to_value(payload)?)] [None]);
                        $tagging.join($tag, payload)
                    })*
                    Self::Unrecognized(value) => value.clone(),
                })
            }

            fn from_json(value: serde_json::Value) -> serde_json::Result<Self> {
                use $crate::tagging::Split::{Known, Unknown};
                match $tagging.split(Self::TAGS, value)? {
                    $(Known($tag, by_payload!([$($payload)?] [Some(payload)] [None])) => by_payload!(
                        [$($payload)?]
                        [serde_json::from_value(payload).map(Self::$variant)]
                        [Ok(Self::$variant)]
                    ),)*
                    Known(tag, _) => Err(serde::de::Error::custom(format_args!(
                        "the variant `{tag}` has the wrong form"
                    ))),
                    Unknown(value) => Ok(Self::Unrecognized(value)),
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                self.to_json().map_err(serde::ser::Error::custom)?.serialize(output)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Self::from_json(serde_json::Value::deserialize(input)?)
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
