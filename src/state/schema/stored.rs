//! Converting between a live type and its stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

/// A live type that has a stored form.
pub trait Stored: Sized {
    type Form;

    fn to_stored(&self) -> Self::Form;

    fn from_stored(form: Self::Form) -> Self;
}

/// Implements [`Stored`] field by field. `live: stored` pairs two fields whose names differ.
///
/// Every field must be listed, so a new live field does not compile until it has a place in a stored form.
macro_rules! stored_struct {
    ($live:ty => $form:ty { $($field:ident $(: $key:ident)?),* $(,)? }) => {
        const _: () = {
            type Form = $form;
            $crate::state::schema::stored_struct!(@pairs $live { $([$field $($key)? $field])* });
        };
    };
    (@pairs $live:ty { $([$field:ident $key:ident $($same:ident)?])* }) => {
        impl $crate::state::schema::Stored for $live {
            type Form = Form;

            fn to_stored(&self) -> Form {
                Form { $($key: $crate::state::schema::Stored::to_stored(&self.$field)),* }
            }

            fn from_stored(form: Form) -> Self {
                Self { $($field: $crate::state::schema::Stored::from_stored(form.$key)),* }
            }
        }
    };
}

/// Implements [`Stored`] variant by variant, for enums whose variants are `Unit`, `Tuple(a, b)` or `Struct { a, b }`.
macro_rules! stored_enum {
    ($live:ty => $form:ty { $($variant:ident $(($($inner:ident),*))? $({ $($field:ident),* })?),* $(,)? }) => {
        const _: () = {
            use $crate::state::schema::Stored as Convert;
            type Form = $form;

            impl Convert for $live {
                type Form = Form;

                fn to_stored(&self) -> Form {
                    match self {
                        $(Self::$variant $(($($inner),*))? $({ $($field),* })? => Form::$variant
                            $(($(Convert::to_stored($inner)),*))? $({ $($field: Convert::to_stored($field)),* })?,)*
                    }
                }

                fn from_stored(form: Form) -> Self {
                    match form {
                        $(Form::$variant $(($($inner),*))? $({ $($field),* })? => Self::$variant
                            $(($(Convert::from_stored($inner)),*))? $({ $($field: Convert::from_stored($field)),* })?,)*
                    }
                }
            }
        };
    };
}

pub(crate) use {stored_enum, stored_struct};

macro_rules! stored_as_itself {
    ($($plain:ty),*) => {$(
        impl Stored for $plain {
            type Form = Self;

            fn to_stored(&self) -> Self {
                self.clone()
            }

            fn from_stored(form: Self) -> Self {
                form
            }
        }
    )*};
}

stored_as_itself!(bool, u8, u16, u32, u64, i64, usize, String, PathBuf, IpAddr, BTreeSet<String>);
stored_as_itself!((u32, u32), serde_json::Value);

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn to_stored(&self) -> Self::Form {
        self.as_ref().map(T::to_stored)
    }

    fn from_stored(form: Self::Form) -> Self {
        form.map(T::from_stored)
    }
}

impl<T: Stored> Stored for Box<T> {
    type Form = Box<T::Form>;

    fn to_stored(&self) -> Self::Form {
        Box::new(T::to_stored(self))
    }

    fn from_stored(form: Self::Form) -> Self {
        Box::new(T::from_stored(*form))
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Form = Vec<T::Form>;

    fn to_stored(&self) -> Self::Form {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(form: Self::Form) -> Self {
        form.into_iter().map(T::from_stored).collect()
    }
}

impl<K: Clone + Ord, T: Stored> Stored for BTreeMap<K, T> {
    type Form = BTreeMap<K, T::Form>;

    fn to_stored(&self) -> Self::Form {
        self.iter().map(|(key, value)| (key.clone(), value.to_stored())).collect()
    }

    fn from_stored(form: Self::Form) -> Self {
        form.into_iter().map(|(key, value)| (key, T::from_stored(value))).collect()
    }
}
