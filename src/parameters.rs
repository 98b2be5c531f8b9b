//! Structs of numbers as flat slices.

use std::panic::Location;

/// A struct of numbers that can be flattened, named and rebuilt, so that it suits every call that takes a
/// slice. Derive it.
///
/// The struct has one type parameter, for its numbers. A field may be one of those, another such struct, or an
/// array or `Vec` of either. Any field whose type does not mention the parameter is no part of the slice,
/// and is cloned.
///
/// ```
/// use curvet::prelude::*;
///
/// #[derive(Parameters)]
/// struct Line<T> {
///     offset: T,
///     slopes: [T; 2],
/// }
///
/// let start = Line { offset: 1.0, slopes: [2.0, 3.0] };
/// assert_eq!(start.names(), ["offset", "slopes[0]", "slopes[1]"]);
/// let mut f = Function::new(|b| {
///     let line = start.with(b);
///     line.offset * line.slopes[1]
/// });
/// let gradient = start.with(&f.gradient(&start.to_vec())?);
/// assert_eq!((gradient.offset, gradient.slopes), (3.0, [0.0, 1.0]));
/// # Ok::<(), curvet::Error>(())
/// ```
///
/// A struct with no type parameter could not hold variables:
///
/// ```compile_fail
/// #[derive(curvet::Parameters)]
/// struct Plain {
///     offset: f64,
/// }
/// ```
pub trait Parameters {
    /// The type parameter.
    type Number: Copy;

    /// Calls `visit` with each number in turn, and with a way to get its name after `prefix`.
    #[doc(hidden)]
    fn visit(&self, prefix: &dyn Fn() -> String, visit: &mut Visitor<Self::Number>);

    #[doc(hidden)]
    fn lay_out(&self, layout: &mut Layout);

    /// The rows and columns of the matrices that the numbers make up, which is what `AutoSoap` needs.
    ///
    /// A list of lists is a matrix, and a list is a row. That joins the rows before it if it is as long, as
    /// a bias after its matrix is. Single numbers that are neighbours make one row.
    #[must_use]
    fn shapes(&self) -> Vec<(usize, usize)> {
        let mut layout = Layout::default();
        self.lay_out(&mut layout);
        layout.shapes
    }

    /// The numbers, in the order of the fields.
    #[must_use]
    fn to_vec(&self) -> Vec<Self::Number> {
        let mut numbers = Vec::new();
        self.visit(&String::new, &mut |number, _| numbers.push(number));
        numbers
    }

    /// The name of each number, such as `layers[0].bias`.
    #[must_use]
    fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.visit(&String::new, &mut |_, name| names.push(name()));
        names
    }

    /// The same struct, with `Vec`s of the same lengths, holding these numbers of any kind.
    ///
    /// # Errors
    /// [`dual::Error::Shape`] if there are too many or too few. It names the field where they end.
    #[track_caller]
    fn try_with<U: Copy>(&self, numbers: &[U]) -> Result<<Self as Rebuild<U>>::Output, dual::Error>
    where
        Self: Rebuild<U>,
    {
        let mut count = 0;
        self.visit(&String::new, &mut |_, _| count += 1);
        if numbers.len() == count {
            let mut numbers = numbers.iter();
            return Ok(self.rebuild(&mut || *numbers.next().expect("they have been counted")));
        }
        let names = self.names();
        let fault = match (names.get(numbers.len()), names.last()) {
            (Some(name), _) => format!("none is left for `{name}`"),
            (None, Some(name)) => format!("the last field is `{name}`"),
            (None, None) => "it has no field for any".into(),
        };
        Err(dual::Error::Shape(format!(
            "{} numbers were given for a struct of {count}: {fault}, at {}",
            numbers.len(),
            Location::caller()
        )))
    }

    /// As [`try_with`](Self::try_with). Inside a closure, a wrong length is the error of the call that ran it.
    ///
    /// # Panics
    /// On a wrong length outside a closure.
    #[must_use]
    #[track_caller]
    fn with<U: Copy>(&self, numbers: &[U]) -> <Self as Rebuild<U>>::Output
    where
        Self: Rebuild<U>,
    {
        self.try_with(numbers)
            .unwrap_or_else(|error| dual::fail(error))
    }
}

/// The shapes of a struct's numbers so far. Only the derived code uses it.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Layout {
    shapes: Vec<(usize, usize)>,
    /// What the last shape can take more of.
    open_to: Option<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Loose,
    Row(usize),
}

impl Layout {
    fn add(&mut self, part: Part) {
        let is_open = self.open_to.replace(part) == Some(part);
        match (self.shapes.last_mut().filter(|_| is_open), part) {
            (Some((_, columns)), Part::Loose) => *columns += 1,
            (Some((rows, _)), Part::Row(_)) => *rows += 1,
            (None, Part::Loose) => self.shapes.push((1, 1)),
            (None, Part::Row(len)) => self.shapes.push((1, len)),
        }
    }

    pub fn loose(&mut self) {
        self.add(Part::Loose);
    }

    pub fn row(&mut self, len: usize) {
        if len > 0 {
            self.add(Part::Row(len));
        }
    }

    pub fn start_matrix(&mut self) {
        self.open_to = None;
    }
}

type Visitor<'a, T> = dyn FnMut(T, &dyn Fn() -> String) + 'a;

/// The same struct with numbers of the type `U`. Deriving [`Parameters`](trait@Parameters) gives this too.
pub trait Rebuild<U> {
    /// That struct.
    type Output;

    /// Takes each number from `next`.
    #[doc(hidden)]
    fn rebuild(&self, next: &mut dyn FnMut() -> U) -> Self::Output;
}
