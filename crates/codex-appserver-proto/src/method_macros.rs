//! The macros that generated method tables are written in.

/// An enum with one variant for each method. It serialises as `method` and `params`.
macro_rules! messages {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $method:literal => $variant:ident $(($params:ty))?,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(tag = "method", content = "params")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $method)] $variant $(($params))?,)*
            /// A method that the schema does not list.
            #[serde(untagged)]
            Unrecognized {
                method: String,
                #[serde(skip_serializing_if = "Option::is_none")]
                params: Option<serde_json::Value>,
            },
        }

        impl $name {
            /// The wire name of every known method.
            pub const METHODS: &'static [&'static str] = &[$($method),*];

            /// Decodes the parts of a frame. Malformed params of a known method are an error.
            pub fn decode(
                method: &str,
                params: Option<&serde_json::value::RawValue>,
            ) -> Result<Self, $crate::DecodeError> {
                use $crate::method::decode_params;
                match method {
                    $($method => by_payload!(
                        [$($params)?]
                        [decode_params($method, params).map(Self::$variant)]
                        [Ok(Self::$variant)]
                    ),)*
                    _ => Ok(Self::Unrecognized {
                        method: method.to_owned(),
                        params: params
                            .map(|_| decode_params("an unrecognized method", params))
                            .transpose()?,
                    }),
                }
            }

            /// The method's name on the wire.
            pub fn method(&self) -> &str {
                match self {
                    $(Self::$variant { .. } => $method,)*
                    Self::Unrecognized { method, .. } => method,
                }
            }
        }
    };
}

/// Like `messages!`, and ties each params type to its response through the trait `$side`.
macro_rules! requests {
    ($(#[$doc:meta])* $name:ident: $side:ident {
        $($(#[$variant_doc:meta])* $method:literal => $variant:ident($params:ty) -> $response:ty,)*
    }) => {
        messages! {
            $(#[$doc])* $name { $($(#[$variant_doc])* $method => $variant($params),)* }
        }

        $(impl $crate::$side for $params {
            const METHOD: &'static str = $method;
            type Response = $response;
        })*

        impl $name {
            /// Decodes the response to a method that is known only at run time, as in a recording.
            ///
            /// The `Debug` output has `Unrecognized(` wherever a value fell into a catch-all.
            #[inline] // Compiled only by those who call it: it needs a decoder for every response.
            pub fn check_response(
                method: &str,
                result: &serde_json::value::RawValue,
            ) -> Result<Box<dyn std::fmt::Debug + Send + Sync>, $crate::DecodeError> {
                use $crate::method::decode_result;
                match method {
                    $($method => Ok(Box::new(decode_result::<$response>($method, result)?)),)*
                    _ => Err($crate::DecodeError::UnknownMethod),
                }
            }
        }
    };
}

/// Marker types for requests whose params are null.
macro_rules! no_params {
    ($($method:literal => $name:ident,)*) => {$(
        #[doc = concat!("Stands for `", $method, "`, which takes no params.")]
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
        #[non_exhaustive]
        pub struct $name;

        impl $name {
            /// The only value of this type.
            pub fn new() -> Self {
                Self
            }
        }

        // A later release may give the method params, which are then unknown fields.
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                serde::de::IgnoredAny::deserialize(input).map(|_| Self)
            }
        }
    )*};
}

macro_rules! notifications {
    ($($method:literal => $params:ty,)*) => {$(
        impl $crate::Notification for $params {
            const METHOD: &'static str = $method;
        }
    )*};
}
