mod faults;
mod images;
mod mock;
mod plan;
mod support;
