//! Sets of inputs. Small ones are listed, and a large one is kept as the union of two others, so
//! that a long sum does not cost the square of its length.

/// 0 is empty, and the set of input i alone is i + 1.
pub(super) type Set = u32;
pub(super) const EMPTY: Set = 0;

#[derive(Clone, Copy)]
enum SetNode {
    Listed { start: u32, len: u32 },
    Union(Set, Set),
}

pub(super) struct Sets {
    inputs: usize,
    /// The most members that are listed.
    longest: usize,
    /// The sets from number `inputs + 1` on. The earlier ones need no node.
    nodes: Vec<SetNode>,
    /// The members of the sets. The list starts with each input alone.
    members: Vec<u32>,
    /// The last search to visit each node, and to find each input.
    visits: Vec<u32>,
    found: Vec<u32>,
    searches: u32,
    /// How many nodes and members all searches have looked at.
    pub work: usize,
}

impl Sets {
    pub fn new(inputs: usize, longest: usize) -> Self {
        Self {
            inputs,
            longest,
            nodes: Vec::new(),
            members: (0..inputs as u32).collect(),
            visits: Vec::new(),
            found: vec![0; inputs],
            searches: 0,
            work: 0,
        }
    }

    /// How many nodes and members there are.
    pub fn size(&self) -> usize {
        self.nodes.len() + self.members.len()
    }

    pub fn bytes(&self) -> usize {
        size_of::<SetNode>() * self.nodes.capacity() + size_of::<u32>() * self.members.capacity()
    }

    fn node(&self, set: Set) -> SetNode {
        match (set as usize).checked_sub(self.inputs + 1) {
            Some(index) => self.nodes[index],
            None => SetNode::Listed {
                start: set.saturating_sub(1),
                len: set.min(1),
            },
        }
    }

    pub fn union(&mut self, a: Set, b: Set) -> Set {
        if a == b || a.min(b) == EMPTY {
            return a.max(b);
        }
        let node = match (self.node(a), self.node(b)) {
            (SetNode::Listed { start: i, len: m }, SetNode::Listed { start: j, len: n }) => {
                let start = self.members.len();
                self.merge(i as usize..(i + m) as usize, j as usize..(j + n) as usize);
                let len = (self.members.len() - start) as u32;
                if len > m.max(n) && len as usize <= self.longest {
                    let start = start as u32;
                    SetNode::Listed { start, len }
                } else {
                    self.members.truncate(start);
                    match len {
                        _ if len == m => return a,
                        _ if len == n => return b,
                        _ => SetNode::Union(a, b),
                    }
                }
            }
            (SetNode::Union(c, d), _) if b == c || b == d => return a,
            (_, SetNode::Union(c, d)) if a == c || a == d => return b,
            _ => SetNode::Union(a, b),
        };
        self.nodes.push(node);
        (self.inputs + self.nodes.len()) as Set
    }

    pub fn union_of(&mut self, sets: impl IntoIterator<Item = Set>) -> Set {
        (sets.into_iter()).fold(EMPTY, |all, set| self.union(all, set))
    }

    /// Appends the members of two lists.
    fn merge(&mut self, mut a: std::ops::Range<usize>, mut b: std::ops::Range<usize>) {
        while !a.is_empty() && !b.is_empty() {
            let (x, y) = (self.members[a.start], self.members[b.start]);
            self.members.push(x.min(y));
            a.start += usize::from(x <= y);
            b.start += usize::from(y <= x);
        }
        self.members.extend_from_within(a);
        self.members.extend_from_within(b);
    }

    /// Replaces `out` by the members of a set, in order.
    pub fn list(&mut self, set: Set, out: &mut Vec<usize>) {
        out.clear();
        self.searches += 1;
        self.visits.resize(self.inputs + 1 + self.nodes.len(), 0);
        let mut pending = smallvec::SmallVec::<[Set; 8]>::from_slice(&[set]);
        while let Some(set) = pending.pop() {
            if std::mem::replace(&mut self.visits[set as usize], self.searches) == self.searches {
                continue;
            }
            self.work += 1;
            match self.node(set) {
                SetNode::Union(a, b) => pending.extend([a, b]),
                SetNode::Listed { start, len } => {
                    self.work += len as usize;
                    for &member in &self.members[start as usize..][..len as usize] {
                        let found = &mut self.found[member as usize];
                        if std::mem::replace(found, self.searches) != self.searches {
                            out.push(member as usize);
                        }
                    }
                }
            }
        }
        out.sort_unstable();
    }
}
