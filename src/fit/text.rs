//! A fit as text, and for serde.

use std::fmt;

use super::Fit;

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.parameters().len();
        let shown = if self.is_lazy() && count > 200 {
            20
        } else {
            count
        };
        for (index, name) in self.names().iter().enumerate().take(shown) {
            write!(f, "{name} = {:.6e}", self.parameters()[index])?;
            if self.is_fixed(index) {
                writeln!(f, " (fixed)")?;
                continue;
            }
            write!(f, " ± {:.1e}", self.standard_error(index))?;
            if self.is_at_bound(index) {
                write!(f, " (at a bound)")?;
            }
            if self.is_undetermined(index) {
                write!(f, " (undetermined)")?;
            }
            writeln!(f)?;
        }
        if shown < count {
            writeln!(f, "and {} more", count - shown)?;
        }
        if let Some(value) = self.log_likelihood() {
            return write!(f, "log likelihood {value:.6e}");
        }
        write!(
            f,
            "sum of squares {:.6e} on {} degrees of freedom",
            self.sum_of_squares(),
            self.degrees_of_freedom()
        )
    }
}

/// A large sparse fit has no `covariance` here.
#[cfg(feature = "serde")]
impl serde::Serialize for Fit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let covariance = (!self.is_lazy()).then(|| self.covariance().ok()).flatten();
        let rows = covariance.map(|it| Vec::from_iter((0..it.rows()).map(|row| it.row(row))));
        let mut fields = serializer.serialize_struct("Fit", 9)?;
        fields.serialize_field("names", self.names())?;
        fields.serialize_field("parameters", self.parameters())?;
        fields.serialize_field("standard_errors", self.standard_errors())?;
        fields.serialize_field("covariance", &rows)?;
        fields.serialize_field("at_bounds", &self.at_bounds())?;
        fields.serialize_field("undetermined", &self.undetermined())?;
        fields.serialize_field("sum_of_squares", &self.sum_of_squares())?;
        fields.serialize_field("degrees_of_freedom", &self.degrees_of_freedom())?;
        fields.serialize_field("log_likelihood", &self.log_likelihood())?;
        fields.end()
    }
}
