//! Collecting, mapping and sorting in code that is cheap to compile.
//!
//! The standard `collect`, `array::map` and `sort_by_key` are compiled anew for every closure, with
//! many helpers each. The transforms have hundreds of such calls, which mostly run once on a few items.

pub(crate) trait CollectVec: Iterator + Sized {
    /// The items as a `Vec`. This makes a call for each item, so a loop over every slot of a tape
    /// should use `collect`.
    #[inline]
    fn collect_vec(mut self) -> Vec<Self::Item> {
        drain(self.size_hint().0, &mut self)
    }
}

impl<I: Iterator> CollectVec for I {}

/// `dyn Iterator` would compile `nth` and its kin for every iterator too.
trait Next<T> {
    fn next_item(&mut self) -> Option<T>;
}

impl<I: Iterator> Next<I::Item> for I {
    fn next_item(&mut self) -> Option<I::Item> {
        self.next()
    }
}

#[inline(never)]
fn drain<T>(fewest: usize, items: &mut dyn Next<T>) -> Vec<T> {
    let mut list = Vec::with_capacity(fewest);
    while let Some(item) = items.next_item() {
        list.push(item);
    }
    list
}

pub(crate) trait MapEach<T, const N: usize> {
    /// As `array::map`.
    fn map_each<U>(self, f: impl FnMut(T) -> U) -> [U; N];
}

macro_rules! map_each {
    ($($len:literal: $($item:ident)*),*) => {$(
        impl<T> MapEach<T, $len> for [T; $len] {
            #[inline(always)]
            fn map_each<U>(self, mut f: impl FnMut(T) -> U) -> [U; $len] {
                let [$($item),*] = self;
                [$(f($item)),*]
            }
        }
    )*};
}
map_each!(2: a b, 3: a b c, 4: a b c d);

/// A stable sort, which asks for each key once.
pub(crate) fn sort_by_key<T>(items: &mut [T], mut key: impl FnMut(&T) -> u64) {
    let mut order = Vec::with_capacity(items.len());
    for item in &*items {
        order.push((key(item), order.len()));
    }
    if sort_indices(&mut order) {
        // Each cycle of the permutation is followed once, and its places are marked as settled.
        for start in 0..order.len() {
            let mut place = start;
            loop {
                let source = std::mem::replace(&mut order[place].1, place);
                if source == start || source == place {
                    break;
                }
                items.swap(place, source);
                place = source;
            }
        }
    }
}

/// Sorts pairs of a key and an index, and says whether they were out of order.
#[inline(never)]
fn sort_indices(order: &mut [(u64, usize)]) -> bool {
    let is_sorted = order.is_sorted_by_key(|pair| pair.0);
    if !is_sorted {
        order.sort_by_key(|pair| pair.0);
    }
    !is_sorted
}

#[cfg(test)]
mod tests {
    #[test]
    fn sorting_agrees_with_the_standard_stable_sort() {
        for len in 0..70_u64 {
            let scrambled = |index: u64| ((index * index * 37 + len) % 11, index);
            let mut own: Vec<_> = (0..len).map(scrambled).collect();
            let mut standard = own.clone();
            crate::list::sort_by_key(&mut own, |item| item.0);
            standard.sort_by_key(|item| item.0);
            assert_eq!(own, standard);
        }
    }
}
