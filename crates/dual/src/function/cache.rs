//! What the memory holds for the current tape.

/// Something that need not be written or computed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Constants,
    Data,
    Point,
    Outputs,
    /// Every value on the way to the outputs.
    Values,
    Slopes,
    Gradient,
    /// Every adjoint on the way to the gradient.
    Adjoints,
}

impl Item {
    const ALL: [Self; 8] = [
        Self::Constants,
        Self::Data,
        Self::Point,
        Self::Outputs,
        Self::Values,
        Self::Slopes,
        Self::Gradient,
        Self::Adjoints,
    ];

    /// The set of this item and all that it rests on.
    #[inline(always)]
    const fn with_sources(self) -> u8 {
        let own = 1 << self as u8;
        match self {
            Self::Gradient => own | ((2 << Self::Outputs as u8) - 1),
            _ => own | (own - 1),
        }
    }
}

/// The items that a run can start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Point,
    Values,
    Slopes,
    Adjoints,
}

/// A set of valid items. One is invalidated before any work that spoils it, and committed after the
/// work that makes it, so an error or a panic leaves nothing stale.
#[derive(Default)]
pub(super) struct Cache(u8);

impl Cache {
    #[inline(always)]
    pub fn holds(&self, item: Item) -> bool {
        self.0 >> item as u8 & 1 == 1
    }

    /// The item is valid, and so are those that it rests on.
    #[inline(always)]
    pub fn commit(&mut self, item: Item) {
        self.0 |= item.with_sources();
    }

    /// Drops the item, and all that rest on it.
    #[inline(always)]
    pub fn invalidate(&mut self, item: Item) {
        for other in Item::ALL {
            self.0 &= !((other.with_sources() >> item as u8 & 1) << other as u8);
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.0 = 0;
    }

    /// The furthest that a run could start from, once the point is loaded.
    #[inline(always)]
    pub fn furthest(&self) -> Start {
        if !self.holds(Item::Values) {
            Start::Point
        } else if !self.holds(Item::Slopes) {
            Start::Values
        } else if !self.holds(Item::Adjoints) {
            Start::Slopes
        } else {
            Start::Adjoints
        }
    }

    /// Drops all that a run from `start` may overwrite.
    #[inline(always)]
    pub fn rewind_to(&mut self, start: Start) {
        self.0 &= match start {
            Start::Point => Item::Point.with_sources(),
            Start::Values => Item::Values.with_sources(),
            Start::Slopes => Item::Slopes.with_sources(),
            Start::Adjoints => Item::Adjoints.with_sources(),
        };
    }
}
