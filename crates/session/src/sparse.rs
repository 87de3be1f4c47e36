//! Parts of a session that take memory only while they hold something.

use std::ops::{Deref, DerefMut};

/// A part whose default stands for having nothing.
pub(crate) trait Part: Default + 'static {
    /// A shared default.
    fn blank() -> &'static Self;

    /// Whether a default would do as well.
    fn is_blank(&self) -> bool;
}

/// Implements [`Part`] from the test for being blank.
macro_rules! part {
    ($type:ty, |$part:ident| $is_blank:expr) => {
        impl $crate::sparse::Part for $type {
            #[inline]
            fn blank() -> &'static Self {
                static BLANK: std::sync::LazyLock<$type> =
                    std::sync::LazyLock::new(<$type>::default);
                &BLANK
            }

            fn is_blank(&self) -> bool {
                let $part = self;
                $is_blank
            }
        }
    };
}
pub(crate) use part;

/// Reads as the part, and allocates it when it is borrowed mutably.
#[derive(Default)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

impl<T: Part> Sparse<T> {
    /// For a change that would leave a blank part as it is.
    pub(crate) fn in_use(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    pub(crate) fn take(&mut self) -> T {
        self.0.take().map_or_default(|part| *part)
    }

    pub(crate) fn free_if_blank(&mut self) {
        self.0.take_if(|part| part.is_blank());
    }
}

impl<T: Part> Deref for Sparse<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or_else(|| T::blank())
    }
}

impl<T: Part> DerefMut for Sparse<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
