//! Loops with a count that is known when they are recorded.

use std::iter::repeat_n;
use std::panic::Location;
use std::sync::Arc;

use super::paths::{KnownPaths, can_roll};
use crate::interpret::Backend;
use crate::ir::extract::Extracted;
use crate::ir::loops::{Bodies, Loop, Role};
use crate::ir::{Kind, Step};
use crate::list::MapEach;
use crate::trace::body::{captures, expect_pure, expect_width, tentatively, trace};
use crate::trace::current::{is_single_precision, with_recorder};
use crate::trace::var::variables;
use crate::trace::{Array, Var};

/// The state after `steps` applications of `step` to `start`.
///
/// The closure is traced once for each path that it takes, so the tape does not grow with the
/// number of steps, and a derivative keeps only some of the states. It may capture variables and
/// arrays, and may branch.
///
/// ```
/// use dual::{Function, Var, iterate};
///
/// let mut power = Function::new(|x| iterate(10, &[1.0], |s| vec![s[0] * x[0]])[0]);
/// assert_eq!(power.gradient(&[2.0])?, [5120.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// A state that changes length gives [`Error::Shape`](crate::Error::Shape).
#[must_use]
#[track_caller]
pub fn iterate<E: Into<Var> + Copy>(
    steps: usize,
    start: &[E],
    step: impl Fn(&[Var]) -> Vec<Var>,
) -> Vec<Var> {
    let closure = &|state: &[Var], _: &[Var]| (step(state), Vec::new());
    Repetition::new(steps, None, &variables(start), closure)
        .run()
        .0
}

/// Loops over the rows. Like that of [`iterate`], a closure is traced once for each path that it
/// takes. A row that changes from one known path to another needs no new recording.
impl Array {
    /// The matrix with a row of `body`'s results for each row.
    ///
    /// ```
    /// use dual::{Array, Function};
    ///
    /// let samples = [1.0, 2.0, 3.0, -4.0];
    /// let mut f = Function::new(|w| {
    ///     let losses = Array::new(2, 2, &samples).map_rows(|row| {
    ///         let miss = w[0] * row[0] - row[1];
    ///         vec![if miss > 0.0 { miss * miss } else { -miss }]
    ///     });
    ///     losses.sum()
    /// });
    /// assert_eq!(f.gradient(&[1.0])?, [41.0]);
    /// # Ok::<(), dual::Error>(())
    /// ```
    #[track_caller]
    pub fn map_rows(self, body: impl Fn(&[Var]) -> Vec<Var>) -> Self {
        let closure = &|_: &[Var], row: &[Var]| (Vec::new(), body(row));
        let (_, rows) = Repetition::new(self.rows(), Some(self), &[], closure).run();
        rows.unwrap_or_else(|| {
            // With no rows, only a row that is made up can show how wide the results would be.
            let mut width = 0;
            if self.rows() == 0 {
                tentatively(true, || {
                    trace(&[(&vec![1.0; self.columns()], false)], |row| {
                        width = body(&row[0]).len();
                        Vec::new()
                    })
                });
            }
            Self::new::<f64>(self.rows(), width, &[])
        })
    }

    /// The last state, where `step` takes a state and a row to the next state.
    #[must_use]
    #[track_caller]
    pub fn fold_rows<E: Into<Var> + Copy>(
        self,
        start: &[E],
        step: impl Fn(&[Var], &[Var]) -> Vec<Var>,
    ) -> Vec<Var> {
        let closure = &|state: &[Var], row: &[Var]| (step(state, row), Vec::new());
        Repetition::new(self.rows(), Some(self), &variables(start), closure)
            .run()
            .0
    }

    /// Like [`fold_rows`](Self::fold_rows), but gives the state after each row, as a row.
    #[track_caller]
    pub fn scan_rows<E: Into<Var> + Copy>(
        self,
        start: &[E],
        step: impl Fn(&[Var], &[Var]) -> Vec<Var>,
    ) -> Self {
        let closure = &|state: &[Var], row: &[Var]| {
            let next = step(state, row);
            (next.clone(), next)
        };
        scan(self, &variables(start), start.len(), closure)
    }
}

/// A loop's body, which takes a state and a row to the next state and a row of results.
type TripClosure<'a> = dyn Fn(&[Var], &[Var]) -> (Vec<Var>, Vec<Var>) + 'a;

/// A row of `width` results for each row, from a closure that also carries a state.
#[track_caller]
pub(in crate::trace) fn scan(
    rows: Array,
    start: &[Var],
    width: usize,
    closure: &TripClosure,
) -> Array {
    let (_, results) = Repetition::new(rows.rows(), Some(rows), start, closure).run();
    results.unwrap_or_else(|| Array::new::<f64>(rows.rows(), width, &[]))
}

struct Repetition<'a> {
    trips: usize,
    rows: Option<Array>,
    start: &'a [Var],
    closure: &'a TripClosure<'a>,
    /// How many results a trip gives, once one has.
    width: Option<usize>,
    caller: &'static Location<'static>,
}

/// The paths that the trips take at the point of the recording.
struct TripPaths {
    paths: Vec<Extracted>,
    /// The path of each trip in turn, and how many in a row took it.
    runs: Vec<(u32, u32)>,
}

impl<'a> Repetition<'a> {
    #[track_caller]
    fn new(
        trips: usize,
        rows: Option<Array>,
        start: &'a [Var],
        closure: &'a TripClosure<'a>,
    ) -> Self {
        Self {
            trips,
            rows,
            start,
            closure,
            width: None,
            caller: Location::caller(),
        }
    }

    /// The last state, and the rows of results if there are any.
    fn run(mut self) -> (Vec<Var>, Option<Array>) {
        if !can_roll() || self.trips == 0 {
            return self.unrolled();
        }
        self.rows = self.rows.map(Array::dense);
        let survey = if is_single_precision() {
            self.survey::<f32>()
        } else {
            self.survey::<f64>()
        };
        self.record(survey)
    }

    /// Calls the closure, and checks the lengths of what it gives.
    fn trip(&mut self, trip: usize, state: &[Var], row: &[Var]) -> (Vec<Var>, Vec<Var>) {
        let (next, results) = (self.closure)(state, row);
        let before = state.len();
        let after = next.len();
        expect_width([after, before], self.caller, || {
            format!(
                "step {trip} of a loop took a state of {before} numbers and gave one of {after}"
            )
        });
        let first = *self.width.get_or_insert(results.len());
        let own = results.len();
        expect_width([own, first], self.caller, || {
            format!("row 0 of a loop gave {first} numbers, but row {trip} gave {own}")
        });
        (next, results)
    }

    fn unrolled(mut self) -> (Vec<Var>, Option<Array>) {
        let mut state = self.start.to_vec();
        let mut all = Vec::new();
        for trip in 0..self.trips {
            let row = self.rows.map(|rows| rows.slice(trip..=trip, ..).to_vec());
            let (next, results) = self.trip(trip, &state, &row.unwrap_or_default());
            state = next;
            all.extend(results);
        }
        let width = self.width.filter(|&width| width > 0);
        (
            state,
            width.map(|width| Array::new(self.trips, width, &all)),
        )
    }

    /// Whether the loop has a state, rows and results. Only those that it has get an operand.
    fn has(&self) -> [bool; 3] {
        let has_rows = self.rows.is_some_and(|rows| rows.columns() > 0);
        [!self.start.is_empty(), has_rows, self.width > Some(0)]
    }

    fn trace_path(&mut self, trip: usize, state: &[f64], row: &[f64]) -> Extracted {
        let [has_state, has_rows, _] = self.has();
        // A state that starts as a constant may come to depend on what the closure captures.
        let arguments = [
            has_state.then_some((state, true)),
            (self.rows.filter(|_| has_rows)).map(|rows| (row, rows.is_active())),
        ];
        let arguments: Vec<_> = arguments.into_iter().flatten().collect();
        trace(&arguments, |vars| {
            let state = if has_state { &vars[0][..] } else { &[] };
            let row = if has_rows {
                &vars[vars.len() - 1][..]
            } else {
                &[]
            };
            let (next, results) = self.trip(trip, state, row);
            [next, results]
                .into_iter()
                .filter(|it| !it.is_empty())
                .collect()
        })
    }

    /// Runs the trips on the paths that are known, and traces those that fit none.
    fn survey<T: Backend>(&mut self) -> TripPaths {
        let (mut known, mut runs) = (KnownPaths::<T>::new(), Vec::<(u32, u32)>::new());
        let mut state: Vec<f64> = (self
            .start
            .iter()
            .map(|it| T::widened(T::narrowed(it.value))))
        .collect();
        let mut row = Vec::new();
        let [has_state, has_rows, _] = self.has();
        for trip in 0..self.trips {
            for rows in self.rows.iter() {
                rows.read_row::<T>(trip, &mut row);
            }
            let first = (trip == 0).then(|| self.trace_path(trip, &state, &row));
            if let Some(first) = &first {
                if self.trips > 1 {
                    expect_pure(first, || self.trace_path(trip, &state, &row));
                }
                if !first.program.steps.iter().any(Step::has_guards) {
                    known.paths.push(first.clone());
                    break;
                }
            }
            let arguments = &[&state[..], &row][usize::from(!has_state)..1 + usize::from(has_rows)];
            let path = known.run(arguments, || {
                first.unwrap_or_else(|| self.trace_path(trip, &state, &row))
            });
            match runs.last_mut() {
                Some((last, len)) if *last as usize == path && *len < u32::MAX => *len += 1,
                _ => {
                    runs.push((path as u32, 1));
                    if runs.len().is_power_of_two() {
                        let growth = 3 * size_of_val(&runs[..]);
                        with_recorder(|recorder| recorder.require(known.bytes + growth));
                    }
                }
            }
            if has_state {
                (state.iter_mut().zip(known.state_after(path))).for_each(|(to, it)| *to = it);
            }
        }
        let paths = known.paths;
        TripPaths { paths, runs }
    }

    fn record(self, survey: TripPaths) -> (Vec<Var>, Option<Array>) {
        let [has_state, has_rows, has_results] = self.has();
        let state = has_state.then(|| (Role::State, Array::row(self.start).placed()));
        let rows = self.rows.filter(|_| has_rows).map(Array::into_rows);
        let shared = captures(survey.paths.iter()).map_each(|array| (Role::Shared, array));
        let (inputs, arrays): (_, Vec<Array>) = state.into_iter().chain(rows).chain(shared).unzip();
        let outputs = [
            has_state.then_some(Role::State),
            has_results.then_some(Role::Rows),
        ];
        let it = Loop {
            trips: self.trips,
            is_reversed: false,
            bodies: Bodies::new(survey.paths.into_iter().map(|it| it.program).collect()),
            inputs,
            outputs: outputs.into_iter().flatten().collect(),
            chooses: true,
        };
        let shapes: Vec<_> = it
            .output_lengths()
            .into_iter()
            .map(|len| (1, len))
            .collect();
        let has_choices = it.has_choices();
        let outputs = Array::whole(
            Kind::Loop(Arc::new(it)),
            &arrays,
            &shapes,
            |recorder, grids| {
                // Each trip tries first the path that it has just taken.
                let runs = survey.runs.into_iter().filter(|_| has_choices);
                let paths = runs.flat_map(|(path, len)| repeat_n(path, len as usize));
                for (trip, path) in paths.enumerate() {
                    recorder.write(grids[grids.len() - 1].start + trip, &[path.into()]);
                }
            },
        );
        let width = self.width.unwrap_or(0);
        (
            if has_state {
                outputs[0].to_vec()
            } else {
                Vec::new()
            },
            has_results.then(|| outputs[usize::from(has_state)].reshape(self.trips, width)),
        )
    }
}
