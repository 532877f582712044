//! `values --template`: a values file for a site to fill in ahead of the install.

use anyhow::Result;
use knarr::internal::escape::dotenv;
use knarr::internal::product::{Product, ValueSpec};
use knarr::internal::site::{self, DesiredState};
use knarr::internal::text::printable;
use serde_json::json;

use crate::invocation::Invocation;

pub fn print(cli: &Invocation) -> Result<u8> {
    let product = match cli.input.file {
        Some(_) => DesiredState::of(cli.open_checked()?.archive)?.product,
        None => site::installed_product(&cli.site()?)?,
    };
    let text = template(&product);
    cli.display.report("template", json!({"text": text}), &text);
    Ok(0)
}

/// Every line is a comment, so that one that nobody has filled in answers nothing.
fn template(product: &Product) -> String {
    let mut text = comment(&format!(
        "The values of {} {}. To answer one, remove the # before its name and fill it in.\n\
         Then give this file to `install` with --values. If it holds secrets, let nobody else read it.",
        product.name, product.version
    ));
    for (name, spec) in &product.values {
        let default = spec.default.as_deref().filter(|_| !spec.secret).unwrap_or_default();
        let line = printable(&format!("{name}={}", dotenv::quote(default)));
        text += &format!("\n{}{}#{line}\n", comment(&spec.help), comment(&instructions(name, spec)));
    }
    for (name, machine) in &product.machines {
        let keys = Vec::from_iter(machine.keys().names()).join(", ");
        text += &format!(
            "\n{}",
            comment(&format!("Machine {name} takes lines such as {name}.KEY=VALUE, with the keys:\n{keys}"))
        );
    }
    text
}

fn instructions(name: &str, spec: &ValueSpec) -> String {
    let need = match spec.default {
        _ if spec.generate => "It is generated unless you give it.",
        _ if spec.certificate.is_some() => "Knarr issues it unless you give it.",
        Some(_) if spec.secret => "It has a default.",
        Some(_) => "Its default is shown.",
        None if spec.optional => "It may be left out.",
        None => "It is required.",
    };
    let mut text = format!("Type: {}. {need}", spec.describe());
    if spec.file {
        text += &format!("\nPut the file's text between single quotes, or use --set-file {name}=PATH instead.");
    }
    if spec.certificate.is_some() {
        text += &format!(
            "\nPut the certificate, its key and its chain between single quotes as PEM, or use --set-file {name}=PATH,\n\
             which also takes PKCS#12. Separate files are {name}.cert, {name}.key and {name}.ca; a password is \
             {name}.password."
        );
    }
    text
}

/// The signer may be unconfirmed, so its words must neither drive the terminal nor end the comment.
fn comment(text: &str) -> String {
    printable(text).lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect()
}
