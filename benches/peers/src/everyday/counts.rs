//! Negative binomial counts with two crossed, non-centred random effects.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Counts {
    sites: usize,
    years: usize,
    site: Vec<usize>,
    year: Vec<usize>,
    features: Vec<[f64; 4]>,
    counts: Vec<f64>,
}

impl Model for Counts {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let (intercept, slopes, shape) = (x[0], &x[1..5], x[5].exp());
        let (by_site, by_year) = x[8..].split_at(self.sites);
        let (site_spread, year_spread) = (x[6].exp(), x[7].exp());
        let mut total = -c(0.5) * x.iter().map(|&z| z * z).sum::<T>();
        for i in 0..self.counts.len() {
            let mut eta = intercept
                + site_spread * by_site[self.site[i]]
                + year_spread * by_year[self.year[i]];
            for j in 0..4 {
                eta += slopes[j] * c(self.features[i][j]);
            }
            let (y, log_sum) = (c(self.counts[i]), (eta.exp() + shape).ln());
            total += (y + shape).ln_gamma() - shape.ln_gamma()
                + shape * (x[5] - log_sum)
                + y * (eta - log_sum);
        }
        total
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let (rows, sites, years) = (4000, 120, 25);
    let model = Counts {
        sites,
        years,
        site: (0..rows).map(|_| draw.below(sites)).collect(),
        year: (0..rows).map(|_| draw.below(years)).collect(),
        features: (0..rows).map(|_| [(); 4].map(|()| draw.normal())).collect(),
        counts: (0..rows)
            .map(|_| (1.2 + draw.normal()).exp().floor())
            .collect(),
    };
    let start = [
        vec![1.2, 0.3, -0.2, 0.1, 0.4, 0.9, -0.7, -1.1],
        draw.normals(sites + model.years, 1.0),
    ]
    .concat();
    (model, Walk::new(&start, None))
}
