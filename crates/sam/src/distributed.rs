//! A problem whose data is spread over the ranks of an MPI job.

use std::fmt;

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use num_traits::Zero;
use xxhash_rust::xxh3::xxh3_64;

use crate::scalar::Convert;
use crate::{Curvature, Error, Objective};

/// The sum over all ranks of a problem that each holds for its own shard of the data.
///
/// Every rank runs the same optimizer from the same start, gets the same bits back from each call,
/// and so stays in step. Shards may differ in size: use summed losses, not means, and put any
/// penalty on one rank only.
///
/// If a call fails on one rank, it fails on all with [`Error::Rank`] and that rank's message. A
/// rank that drops its wrapper early, on a `?` or a panic, fails the others' next call. So dropping
/// waits for the other ranks, and must happen before MPI is finalized.
///
/// Large problems use other threads, which make no MPI calls, so start MPI at `Funneled` or above.
///
/// ```no_run
/// use mpi::traits::Communicator;
///
/// let funneled = mpi::Threading::Funneled;
/// let (universe, _) = mpi::initialize_with_threading(funneled).expect("MPI starts once");
/// let target = f64::from(universe.world().rank());
/// let shard = sam::from_gradient(|x: &[f64], g: &mut [f64]| {
///     g[0] = x[0] - target;
///     0.5 * g[0] * g[0]
/// });
/// let mut problem = sam::Distributed::new(shard, &universe.world());
/// let mean = sam::minimize(&mut problem, &[0.0], sam::Lbfgs::default())?;
/// # Ok::<(), sam::Error>(())
/// ```
pub struct Distributed<P> {
    shard: P,
    ranks: Ranks,
    /// What this rank contributes, and the sum.
    buffers: [Vec<f64>; 2],
}

/// What a rank is doing. Ranks that differ have fallen out of step.
#[derive(Clone, Copy)]
enum Call {
    Leave,
    Update,
    Value,
    Gradient,
    Product,
    Vote,
}

/// Makes its holder leave politely, however it is dropped.
struct Ranks {
    communicator: SimpleCommunicator,
    /// The rank that has gone, after which no collective call could complete.
    departed: Option<usize>,
    /// Each rank's call, the checksum of its point, and the length of its error message.
    headers: Vec<[u64; 3]>,
}

impl Ranks {
    /// Every exchange starts with this one, of a fixed size, so that no rank can wait in vain.
    fn agree<R>(
        &mut self,
        call: Call,
        checksum: u64,
        outcome: Result<R, String>,
    ) -> Result<R, Error> {
        let departure = |rank| Error::Rank {
            rank,
            message: "it left the run early, on an error or a panic that it reports itself".into(),
        };
        if let Some(rank) = self.departed {
            return Err(departure(rank));
        }
        let header = [
            call as u64,
            checksum,
            outcome
                .as_ref()
                .err()
                .map_or(0, |message| message.len() as u64 + 1),
        ];
        self.communicator
            .all_gather_into(&header[..], self.headers.as_flattened_mut());
        self.departed = self
            .headers
            .iter()
            .position(|header| header[0] == Call::Leave as u64);
        if let Some(rank) = self.headers.iter().position(|header| header[2] > 0) {
            let mut message = outcome.err().unwrap_or_default().into_bytes();
            message.resize(self.headers[rank][2] as usize - 1, 0);
            self.communicator
                .process_at_rank(rank as i32)
                .broadcast_into(&mut message[..]);
            return Err(Error::Rank {
                rank,
                message: String::from_utf8_lossy(&message).into(),
            });
        }
        if let Some(rank) = self.departed {
            return Err(departure(rank));
        }
        match self
            .headers
            .iter()
            .position(|header| *header != self.headers[0])
        {
            Some(rank) => Err(Error::Rank {
                rank,
                message: "it is out of step with rank 0: every rank must make the same calls \
                          at the same points"
                    .into(),
            }),
            None => Ok(outcome.expect("no rank reported an error")),
        }
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        // The error can only say that this rank is leaving, or repeat one that another rank has.
        let _ = self.agree(Call::Leave, 0, Ok(()));
    }
}

impl<P> Distributed<P> {
    /// Wraps this rank's shard. All ranks of the communicator must call it.
    pub fn new(shard: P, communicator: &impl Communicator) -> Self {
        let headers = vec![[0; 3]; communicator.size() as usize];
        Self {
            shard,
            ranks: Ranks {
                communicator: communicator.duplicate(),
                departed: None,
                headers,
            },
            buffers: Default::default(),
        }
    }

    /// Changes this rank's shard, for instance to set its next batch. All ranks must call it.
    ///
    /// # Errors
    /// [`Error::Rank`] on every rank, if `change` fails on any.
    pub fn update<R, E: fmt::Display>(
        &mut self,
        change: impl FnOnce(&mut P) -> Result<R, E>,
    ) -> Result<R, Error> {
        self.ranks.agree(
            Call::Update,
            0,
            change(&mut self.shard).map_err(|error| error.to_string()),
        )
    }

    /// Replaces `vector` by its sum over the ranks, and returns the sum of the outcomes.
    fn sum<T: Convert>(
        &mut self,
        call: Call,
        x: &[T],
        outcome: Result<T, Error>,
        vector: &mut [T],
    ) -> Result<T, Error> {
        // A hash of the point catches ranks that began from different weights.
        let [part, total] = &mut self.buffers;
        part.clear();
        part.extend(x.iter().map(|x| x.widened()));
        let checksum = xxh3_64(bytemuck::cast_slice(part));
        let value = self
            .ranks
            .agree(call, checksum, outcome.map_err(|error| error.to_string()))?;
        part.clear();
        part.extend(vector.iter().chain([&value]).map(|entry| entry.widened()));
        total.resize(part.len(), 0.0);
        // MPI does not promise that an all-reduce gives every rank the same bits. This does.
        let root = self.ranks.communicator.process_at_rank(0);
        if self.ranks.communicator.rank() == 0 {
            root.reduce_into_root(&part[..], &mut total[..], SystemOperation::sum());
        } else {
            root.reduce_into(&part[..], SystemOperation::sum());
        }
        root.broadcast_into(&mut total[..]);
        vector
            .iter_mut()
            .zip(&*total)
            .for_each(|(entry, &total)| *entry = T::narrowed(total));
        Ok(T::narrowed(total[vector.len()]))
    }
}

impl<P: Objective> Objective for Distributed<P> {
    type Scalar = P::Scalar;

    fn gradient_into(
        &mut self,
        x: &[P::Scalar],
        gradient: &mut [P::Scalar],
    ) -> Result<P::Scalar, Error> {
        let outcome = self.shard.gradient_into(x, gradient);
        self.sum(Call::Gradient, x, outcome, gradient)
    }

    fn value(&mut self, x: &[P::Scalar]) -> Result<P::Scalar, Error> {
        let outcome = self.shard.value(x);
        self.sum(Call::Value, x, outcome, &mut [])
    }

    fn confirm(&mut self, x: &[P::Scalar]) -> Result<(), Error> {
        let outcome = self.shard.confirm(x).map(|()| 0.0);
        self.sum(Call::Vote, &[], outcome, &mut []).map(drop)
    }

    fn expect_products(&mut self, will_follow: bool) {
        self.shard.expect_products(will_follow);
    }

    fn expect_within(&mut self, bounds: Option<[&[P::Scalar]; 2]>) {
        self.shard.expect_within(bounds);
    }

    fn explain_non_finite(&mut self, x: &[P::Scalar]) -> Option<String> {
        self.shard.explain_non_finite(x)
    }

    fn any_process(&mut self, wish: bool) -> Result<bool, Error> {
        let vote = self.shard.any_process(wish).map(f64::from);
        Ok(self.sum(Call::Vote, &[], vote, &mut [])? > 0.0)
    }
}

impl<P: Curvature> Curvature for Distributed<P> {
    fn curvature_product_into(
        &mut self,
        x: &[P::Scalar],
        v: &[P::Scalar],
        product: &mut [P::Scalar],
    ) -> Result<(), Error> {
        let outcome = self
            .shard
            .curvature_product_into(x, v, product)
            .map(|()| P::Scalar::zero());
        self.sum(Call::Product, x, outcome, product).map(drop)
    }
}

impl<P> fmt::Debug for Distributed<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Distributed")
            .field("ranks", &self.ranks.headers.len())
            .finish_non_exhaustive()
    }
}
