//! The progress bar of a transfer.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A spinner that is shown if standard error is a terminal.
pub(super) fn new_bar() -> ProgressBar {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.set_style(style("{spinner} {msg}"));
    bar
}

/// Turns the spinner into a count of bytes, and into a bar if the total is known.
pub(super) fn show_bytes(bar: &ProgressBar, total: Option<u64>) {
    match total {
        Some(total) => {
            bar.set_length(total);
            bar.set_style(style(
                "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
            ));
        }
        None => bar.set_style(style("{spinner} {bytes}, {bytes_per_sec}")),
    }
    bar.reset();
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}
