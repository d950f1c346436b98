//! A page before it is drawn.

use minijinja::Value;

pub struct Page {
    pub template: &'static str,
    pub values: Value,
}

impl Page {
    pub fn new(template: &'static str, values: Value) -> Self {
        Self { template, values }
    }
}
