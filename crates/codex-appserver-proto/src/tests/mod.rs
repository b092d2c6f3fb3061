mod envelope;
mod methods;
mod types;
