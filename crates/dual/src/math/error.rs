//! What can go wrong while recording or differentiating.

use std::fmt;
use std::panic::Location;

/// An error that a fallible closure returned.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a value or derivative could not be computed. The function stays usable afterwards.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice has the wrong number of entries.
    #[error("`{name}` has {found} entries but {expected} are needed")]
    #[non_exhaustive]
    Length {
        /// The argument's name.
        name: &'static str,
        /// The argument's length.
        found: usize,
        /// The length that the call needs.
        expected: usize,
    },
    /// An array operation was given shapes or indices that do not fit. The message ends with its line.
    #[error("{0}")]
    Shape(String),
    /// A class label is not a whole number below the number of classes.
    #[error("the label of row {row} is {label}, but labels must be whole numbers below {classes}")]
    #[non_exhaustive]
    Label {
        /// The row of the logits.
        row: usize,
        /// The label found there.
        label: f64,
        /// The number of columns of the logits.
        classes: usize,
    },
    /// A Gauss-Newton product was asked of a function with no model and loss.
    #[error("a Gauss-Newton product needs a model and a loss: use `Function::composed`")]
    NotComposed,
    /// Data was set on a function that declares none, or never set on one that does.
    #[error("{0}")]
    Data(&'static str),
    /// A variable was used outside the call of the closure that made it.
    #[error(
        "a variable from another recording or thread was used: a `Var` or `Array` is valid only \
         during the call that made it, on that thread; pass outside numbers in as `f64`"
    )]
    ForeignVariable,
    /// A recording, with the derivative that was asked of it, would outgrow its memory limit.
    #[error(
        "the recording passed its limit of {bytes} bytes: look for a loop that never ends, or \
         raise the limit with `with_recording_limit`"
    )]
    #[non_exhaustive]
    RecordingLimit {
        /// The limit in force.
        bytes: usize,
    },
    /// The system would not provide memory that was within the recording limit.
    #[error("the system refused {bytes} more bytes of memory for a tape or its derivative")]
    #[non_exhaustive]
    Allocation {
        /// How much was asked for.
        bytes: usize,
    },
    /// The closure reads something that has changed, and earlier calls may have replayed the old value.
    /// From now on it runs on every call, so the next results are right.
    #[error(
        "the closure reads something that has changed since it was recorded, so recent results may be \
         stale: keep changing numbers in a `Data`, or call `reset` after each change"
    )]
    Impure,
    /// The closure of an explicit loop or a root did different things with the same arguments.
    #[error(
        "the body of an explicit loop, such as `iterate` or `map_rows`, of `Ode` or of `root` differs from one call \
         to the next, as if it counted its trips or drew random numbers: pass such numbers in the \
         rows or the state"
    )]
    ImpureBody,
    /// The inputs, data and results together are more numbers than one tape can address.
    #[error("a tape holds at most 2^31 numbers, inputs and data included")]
    TapeFull,
    /// A dense Hessian or Jacobian would not fit in memory.
    #[error("a dense {rows} x {columns} matrix is over the limit of 2^30 entries: use products")]
    #[non_exhaustive]
    MatrixTooLarge {
        /// Rows of the refused matrix.
        rows: usize,
        /// Columns of the refused matrix.
        columns: usize,
    },
    /// The system would not provide the memory for a dense Hessian or Jacobian.
    #[error("there is not enough memory for a dense {rows} x {columns} matrix: use products")]
    #[non_exhaustive]
    OutOfMemory {
        /// Rows of the matrix.
        rows: usize,
        /// Columns of the matrix.
        columns: usize,
    },
    /// A user-defined primitive lacks a derivative that the request needs.
    #[error(
        "the primitive `{name}` lacks a derivative of the order needed: supply the second with \
         `with_second_order`; higher orders are not supported, or for a built-in one those past the sixth"
    )]
    #[non_exhaustive]
    MissingDerivative {
        /// The primitive's name.
        name: String,
    },
    /// A variable was converted to a plain float, and the result depends on that float.
    #[error(
        "the closure converts a variable to a plain float or to text, which drops a derivative that the \
         result depends on: keep it a `Var`, or `detach` it if that is meant"
    )]
    DroppedDerivative,
    /// The search for a root ended without one.
    #[error(
        "`root` found no solution from its guess: after {steps} steps the largest residual is \
         {residual:e}"
    )]
    #[non_exhaustive]
    NoRoot {
        /// How many Newton steps were taken.
        steps: usize,
        /// The largest size of a residual where the search ended.
        residual: f64,
    },
    /// The condition of [`iterate_while`](crate::iterate_while) still held after `max_trips`.
    #[error("`iterate_while` had not ended after its `max_trips` of {trips}, at {location}")]
    #[non_exhaustive]
    EndlessLoop {
        /// Its `max_trips`.
        trips: usize,
        /// The call.
        location: &'static Location<'static>,
    },
    /// The solution of a differential equation could not be followed to its last time.
    #[error("the differential equation could not be solved past the time {time}: {reason}")]
    #[non_exhaustive]
    Integration {
        /// How far it had got.
        time: f64,
        /// What stopped it.
        reason: &'static str,
    },
    /// The matrix of `solve_linear` is singular, or rounding its entries could make it so.
    #[error(
        "the matrix of `solve_linear` is singular to rounding, so no digit of a solution is known: \
         look for a missing boundary condition or an equation that repeats others, at {0}"
    )]
    Singular(&'static Location<'static>),
    /// The closure of `solve_linear` is not linear in its argument.
    #[error("the closure of `solve_linear` is not linear in its argument: use `root`, at {0}")]
    NotLinear(&'static Location<'static>),
    /// The processor has AVX2 but not FMA, and the kernels of the factorizations need both or neither.
    #[error(
        "matrices cannot be factorized on a processor with AVX2 but no FMA: in a virtual machine, \
         pass FMA on to the guest or hide AVX2 from it"
    )]
    Processor,
    /// The closure returned an error.
    #[error("the closure failed: {0}")]
    Closure(#[source] Cause),
    /// An error of another of Curvet's crates, which `?` has converted.
    #[error(transparent)]
    Other(Cause),
}

impl Error {
    /// Whether something that the closure solves has no solution at this point, though it may at
    /// others. An optimizer backs off from such a point.
    #[must_use]
    pub fn is_unsolved(&self) -> bool {
        matches!(
            self,
            Self::NoRoot { .. }
                | Self::EndlessLoop { .. }
                | Self::Integration { .. }
                | Self::Singular(_)
        )
    }

    pub(crate) fn shape(message: &str, caller: &Location) -> Self {
        Self::Shape(format!("{message}, at {caller}"))
    }
}

/// The message, since that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Checks the length of the argument called `name`.
#[inline]
pub(crate) fn expect_length(
    name: &'static str,
    found: usize,
    expected: usize,
) -> Result<(), Error> {
    if found == expected {
        Ok(())
    } else {
        Err(Error::Length {
            name,
            found,
            expected,
        })
    }
}
