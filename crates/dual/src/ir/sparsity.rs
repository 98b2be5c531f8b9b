//! A pattern as compressed lines, which may be rows or columns.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sparsity {
    /// Where each line starts among the indices, and then where the last ends.
    pub starts: Vec<usize>,
    /// The indices of the nonzeros, ascending within each line.
    pub indices: Vec<usize>,
    /// Every index is below this.
    pub width: usize,
}

impl Sparsity {
    pub fn new(width: usize) -> Self {
        Self {
            starts: vec![0],
            indices: Vec::new(),
            width,
        }
    }

    pub fn push(&mut self, line: impl IntoIterator<Item = usize>) {
        self.indices.extend(line);
        self.starts.push(self.indices.len());
    }

    pub fn lines(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn line(&self, line: usize) -> &[usize] {
        &self.indices[self.starts[line]..self.starts[line + 1]]
    }

    /// The line and index of each entry, in order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.lines()).flat_map(|line| self.line(line).iter().map(move |&index| (line, index)))
    }

    pub fn transposed(&self) -> Self {
        let mut starts = vec![0; self.width + 2];
        for &index in self.indices.iter() {
            starts[index + 2] += 1;
        }
        for index in 2..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut indices = vec![0; self.indices.len()];
        for (line, index) in self.entries() {
            indices[starts[index + 1]] = line;
            starts[index + 1] += 1;
        }
        starts.pop();
        Self {
            starts,
            indices,
            width: self.lines(),
        }
    }

    /// The entries that are in both.
    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = Self::new(self.width);
        for line in 0..self.lines() {
            let own = self.line(line).iter().copied();
            both.push(own.filter(|index| other.line(line).binary_search(index).is_ok()));
        }
        both
    }

    /// The entries that are in either.
    pub fn union(&self, other: &Self) -> Self {
        let mut either = Self::new(self.width);
        for line in 0..self.lines() {
            let mut indices = [self.line(line), other.line(line)].concat();
            indices.sort_unstable();
            indices.dedup();
            either.push(indices);
        }
        either
    }

    pub fn bytes(&self) -> usize {
        size_of::<usize>() * (self.starts.capacity() + self.indices.capacity())
    }
}
