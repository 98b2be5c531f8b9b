//! SVG pictures.

use std::ops::Range;
use std::path::Path;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::Outcome;

pub type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Chart<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Okabe and Ito's colours, which stay distinct to colour-blind readers.
pub const COLORS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
];

/// Writes a picture of `rows` by `columns` panels, each of this size in pixels.
pub fn picture(
    path: &Path,
    (rows, columns): (u32, u32),
    (width, height): (u32, u32),
    draw: impl FnOnce(&[Panel]) -> Outcome,
) -> Outcome {
    let mut svg = String::new();
    {
        let page =
            SVGBackend::with_string(&mut svg, (columns * width, rows * height)).into_drawing_area();
        page.fill(&WHITE)?;
        draw(&page.split_evenly((rows as usize, columns as usize)))?;
        page.present()?;
    }
    let written = path
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| std::fs::write(path, svg));
    written.map_err(|error| format!("{}: {error}", path.display()))?;
    eprintln!("wrote {}", path.display());
    Ok(())
}

fn frame<'a, 'b>(panel: &'a Panel<'b>, title: &str) -> ChartBuilder<'a, 'static, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(panel);
    builder
        .caption(title, ("sans-serif", 19))
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(52);
    builder
}

/// Linear axes, each with its name and range.
pub fn axes<'a, 'b>(
    panel: &'a Panel<'b>,
    title: &str,
    x: (&str, Range<f64>),
    y: (&str, Range<f64>),
) -> Outcome<Chart<'a, 'b>> {
    let mut chart = frame(panel, title).build_cartesian_2d(x.1, y.1)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc(x.0)
        .y_desc(y.0)
        .x_labels(6)
        .y_labels(6)
        .label_style(("sans-serif", 15))
        .draw()?;
    Ok(chart)
}

/// Colours a chart cell by cell. Like neighbours in a row are merged, to keep the file small.
pub fn paint(chart: &mut Chart, cells: usize, color: impl Fn(usize, usize) -> RGBColor) -> Outcome {
    let edge = |range: Range<f64>, index: usize| {
        range.start + (range.end - range.start) * index as f64 / cells as f64
    };
    for row in 0..cells {
        let colors: Vec<RGBColor> = (0..cells).map(|column| color(column, row)).collect();
        let mut column = 0;
        for run in colors.chunk_by(PartialEq::eq) {
            let corner = |column, row| (edge(chart.x_range(), column), edge(chart.y_range(), row));
            let corners = [corner(column, row), corner(column + run.len(), row + 1)];
            chart.draw_series([Rectangle::new(corners, run[0].filled())])?;
            column += run.len();
        }
    }
    Ok(())
}

/// Held-out cross-entropy against the step, on logarithmic axes.
pub fn learning_curves(path: &Path, title: &str, lines: &[(String, Vec<(f64, f64)>)]) -> Outcome {
    let points = || {
        lines
            .iter()
            .flat_map(|(_, points)| points)
            .filter(|point| point.1.is_finite())
    };
    let span = |part: fn(&(f64, f64)) -> f64, margin: f64| {
        points().map(part).fold(f64::MAX, f64::min) / margin
            ..points().map(part).fold(0.0, f64::max) * margin
    };
    picture(path, (1, 1), (720, 480), |panels| {
        let losses = span(|point| point.1, 1.2);
        let ticks = [0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 100.0]
            .into_iter()
            .filter(|tick| losses.contains(tick))
            .collect();
        let mut chart = frame(&panels[0], title).build_cartesian_2d(
            span(|point| point.0, 1.05).log_scale(),
            losses.log_scale().with_key_points(ticks),
        )?;
        let (plain, font) = (|tick: &f64| tick.to_string(), ("sans-serif", 15));
        let mut mesh = chart.configure_mesh();
        mesh.light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.1))
            .x_label_formatter(&plain)
            .y_label_formatter(&plain);
        mesh.x_desc("step")
            .y_desc("held-out cross-entropy")
            .label_style(font)
            .draw()?;
        for ((name, points), color) in lines.iter().zip(COLORS) {
            let line = LineSeries::new(
                points.iter().copied().filter(|point| point.1.is_finite()),
                color.stroke_width(2),
            );
            chart.draw_series(line)?.label(name).legend(move |(x, y)| {
                PathElement::new([(x, y), (x + 20, y)], color.stroke_width(2))
            });
        }
        Ok(chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerLeft)
            .label_font(font)
            .background_style(WHITE.mix(0.8))
            .draw()?)
    })
}
