//! A closure's errors for callers who have no `Function`, and so none of its settings.

/// The error as a solver passes it on, with advice that suits [`fit`](crate::fit) and
/// [`Constrained`](crate::Constrained).
pub(crate) fn without_a_function(error: dual::Error) -> sam::Error {
    match error {
        dual::Error::RecordingLimit { bytes, .. } => sam::Error::problem(format!(
            "the closures need more than {bytes} bytes: look for an endless loop, and write very long \
             ones with `iterate` or `fold_rows`"
        )),
        dual::Error::Impure => sam::Error::problem(
            "a closure changed during the run, so some results were stale: keep numbers that change \
             in a `Data`, and set it between runs",
        ),
        error => sam::Error::problem(error),
    }
}

/// The same for a sparse matrix of derivatives, of closures whose values are known to fit.
pub(crate) fn of_a_matrix(error: dual::Error) -> sam::Error {
    match error {
        dual::Error::RecordingLimit { bytes, .. } => sam::Error::problem(format!(
            "the sparse derivatives need more than {bytes} bytes, since too many variables are coupled: \
             limit a squared norm in place of a norm, or give a long sum a variable and an equality of its own"
        )),
        error => without_a_function(error),
    }
}

/// The same for the error of a run on a function that the caller never saw.
pub(crate) fn of_a_run(error: sam::Error) -> sam::Error {
    match error {
        sam::Error::Problem(cause) => cause
            .downcast()
            .map_or_else(sam::Error::Problem, |it| without_a_function(*it)),
        error => error,
    }
}
