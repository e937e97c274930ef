//! Users, their grants, and a new user's credentials.

use std::{io, time::Duration};

use axum::response::Redirect;
use base64::{Engine, engine::general_purpose::STANDARD};
use flotilla_base::{Error, ErrorKind, Home, Result, units::parse_duration};
use flotilla_broker::NewCertificate;
use flotilla_host::now_ms;
use flotilla_metadata::access::{Grant, Grantee, Scope, User, UserName};
use flotilla_tls::{Bundle, CredentialFile, Expiry, user_lifetime};
use maud::{Markup, html};

use super::tabs;
use crate::{
    params::{self, Params},
    submitted::Form,
    view::{
        count, empty,
        form::{is_sought, refusal, search},
        heading,
        layout::notice,
        paged, table, time,
    },
    viewer::{Answer, Page, Viewer, done},
};

const NOTICES: [(&str, &str); 3] = [
    ("grant", "The right has been granted."),
    ("withdraw", "The right has been withdrawn."),
    ("revoke", "The user has been revoked, and its connections and logins have ended."),
];

pub async fn list(viewer: Viewer, params: Params) -> Page {
    listing(&viewer, &params, None).await
}

pub async fn change(viewer: Viewer, Form(form): Form) -> Answer<Redirect> {
    let changing = async {
        let user = form.text("user");
        match form.text("action") {
            "revoke" => viewer.revoke_user(&user.parse()?).await.map(|()| "revoke"),
            "withdraw" => viewer.withdraw(vec![(user.parse()?, grant(&form)?)]).await.map(|()| "withdraw"),
            _ => viewer.grant(vec![(user.parse()?, grant(&form)?)]).await.map(|()| "grant"),
        }
    };
    match changing.await {
        Ok(what) => Ok(done("/catalog/users", what)),
        Err(error) => Err(listing(&viewer, &form, Some(&error)).await),
    }
}

fn grant(form: &Params) -> Result<Grant> {
    let scope = match form.text("on") {
        "cluster" if form.given("name").is_none() => Scope::Cluster,
        "cluster" => return Err(ErrorKind::InvalidRequest.with("a grant on the whole cluster takes no name")),
        "tenant" => Scope::of_tenant(form.text("name"))?,
        "group" => Scope::of_groups(form.text("name"))?,
        "transactional-id" => Scope::of_transactional_ids(form.text("name"))?,
        _ => Scope::of_topics(form.text("name"))?,
    };
    Ok(Grant { scope, right: form.text("right").parse()? })
}

async fn listing(viewer: &Viewer, form: &Params, error: Option<&Error>) -> Page {
    let (mut users, grants) = tokio::join!(viewer.users(), viewer.grants());
    let total = users.len();
    users.retain(|user| is_sought(form, &[user.name.as_str(), &user.home.to_string()]));
    let (shown, pager) = paged(&users, form, "/catalog/users");
    // A tenant's admin may have granted rights to the users of other tenants.
    let guests: Vec<_> = grants.iter().filter(|(user, _)| form.given("q").is_none() && user.tenant.is_some()).collect();
    let scopes = [
        ("topic", "Topics"),
        ("group", "Groups"),
        ("transactional-id", "Transactional ids"),
        ("tenant", "A tenant"),
        ("cluster", "The whole cluster"),
    ];
    let create = html! { a.button.primary href="/catalog/users/new" { "Create a user" } };
    let body = html! {
        (heading("Catalog", count(total, "user"), html! { (search(form, "Search users")) (create) }))
        (tabs(viewer, "/catalog/users"))
        (notice(form, &NOTICES))
        (refusal(error))
        @if viewer.console.config.tls.is_none() { p.banner.warn { "TLS is off, so anybody may do anything. Grants count once it is on." } }
        form #grant.card.controls method="post" action="/catalog/users" {
            (form.field("user", "Grant to the user").placeholder("app, or tenant/app").required().input())
            (form.field("right", "The right to").select(["read", "write", "admin"].map(|it| (it, it))))
            (form.field("on", "On").select(scopes))
            (form.field("name", "Named").placeholder("acme/shop/checkout/*").input())
            button #submit { "Grant" }
        }
        section #users.card data-live {
            @if shown.is_empty() { (empty("No user to show", "A user is an application or a person with a certificate of their own.")) } @else {
                (table(&["User", "Home", "Certificate until", "Grants", ""], html! { @for user in shown { (row(user, &grants)) } }))
                (pager)
            }
            @if !guests.is_empty() {
                (table(&["User of another tenant", "Grant"], html! {
                    @for (name, grant) in guests { tr { th scope="row" { (name) } td { (withdrawal(name, grant)) } } }
                }))
            }
        }
    };
    Page::new("Users and grants", body).after(error)
}

fn row(user: &User, grants: &[(Grantee, Grant)]) -> Markup {
    let expires_ms = user.certificates.iter().map(|it| it.expires_ms).max().unwrap_or(0);
    html! {
        tr id={ "user-" (user.name) } {
            th scope="row" { a.name href=(params::link("/catalog", "user", &user.name)) { (user.name) } }
            td { code { (user.home) } }
            td.bad[expires_ms < now_ms()] { (time(expires_ms, "%Y-%m-%d")) @if expires_ms < now_ms() { " (expired)" } }
            td { @for (name, grant) in grants.iter().filter(|(holder, _)| holder.name == user.name) { (withdrawal(name, grant)) } }
            td {
                details.confirm {
                    summary { "Revoke" }
                    form method="post" action="/catalog/users" {
                        input type="hidden" name="user" value=(user.name);
                        button.small.danger name="action" value="revoke" { "Revoke " (user.name) " for good" }
                    }
                }
            }
        }
    }
}

fn withdrawal(user: &Grantee, grant: &Grant) -> Markup {
    let user = user.to_string();
    let (on, name) = match &grant.scope {
        Scope::Cluster => ("cluster", String::new()),
        Scope::Tenant(name) => ("tenant", name.to_string()),
        Scope::Topics(pattern) => ("topic", pattern.to_string()),
        Scope::Groups(pattern) => ("group", pattern.to_string()),
        Scope::TransactionalIds(pattern) => ("transactional-id", pattern.to_string()),
    };
    html! {
        form.grant method="post" action="/catalog/users" {
            @for (field, value) in [("user", user.as_str()), ("right", grant.right.name()), ("on", on), ("name", &name)] {
                input type="hidden" name=(field) value=(value);
            }
            code { (grant) }
            button.link name="action" value="withdraw" aria-label={ "Withdraw " (grant) } { "Withdraw" }
        }
    }
}

pub async fn new(viewer: Viewer) -> Page {
    creation_form(&viewer, &Params::default(), None)
}

fn creation_form(viewer: &Viewer, form: &Params, error: Option<&Error>) -> Page {
    let body = html! {
        (heading("Create a user", "It gets a key and a certificate, and no rights until you grant some.", html! {}))
        @if viewer.console.config.tls.is_none() {
            div.card { (empty("This needs TLS", html! { "Run " code { "flotilla tls init DIR" } ", and start every node with " code { "--tls-dir DIR/node" } "." })) }
        } @else {
            form.card.form method="post" {
                (refusal(error))
                div.fields {
                    (form.field("name", "Name").placeholder("checkout").required().input())
                    (form.field("home", "Home").placeholder(&viewer.home().to_string()).hint("Where its bare names lie: tenant/product/component.").input())
                    (form.field("valid-for", "Valid for").placeholder("365d").hint("With a time, the user cannot renew itself beyond it.").input())
                }
                div.actions { button #submit.primary { "Create the user" } a.button href="/catalog/users" { "Cancel" } }
            }
        }
    };
    Page::new("Create a user", body).after(error)
}

/// The key is made here, goes out in this one answer, and is kept nowhere.
pub async fn create(viewer: Viewer, Form(form): Form) -> Answer {
    let (user, files, archive) = enrol(&viewer, &form).await.map_err(|it| creation_form(&viewer, &form, Some(&it)))?;
    let download = |bytes: &[u8]| format!("data:application/octet-stream;base64,{}", STANDARD.encode(bytes));
    let body = html! {
        (heading(&format!("User {user}"), "The user has been created.", html! {}))
        p.banner.warn { strong { "Download the credentials now." } " The cluster keeps no copy of the key, and cannot show it again." }
        section #credentials.card {
            header { h2 { "Credentials" } a #archive.button.primary download={ (user) ".tar" } href=(download(&archive)) { "Download all" } }
            (table(&["File", ""], html! {
                @for file in &files {
                    tr {
                        th scope="row" { a download=(file.name) href=(download(&file.content)) { code { (file.name) } } }
                        td.muted { @if file.is_secret { "Keep it secret" } }
                    }
                }
            }))
        }
        p.muted { "The settings files look for the others in a folder " code { (user) } " where the client runs. The stores' password is in " code { "client.properties" } "." }
        p { a.button href=(params::link("/catalog/users", "user", &user)) { "Grant rights to " (user) } }
    };
    Ok(Page::new(format!("User {user}"), body))
}

/// The files are ready before the user exists, so that no user is left without its key.
async fn enrol(viewer: &Viewer, form: &Params) -> Result<(UserName, Vec<CredentialFile>, Vec<u8>)> {
    let tls = viewer.console.config.tls.as_ref().ok_or_else(|| ErrorKind::Conflict.with("this needs TLS"))?;
    let (name, home) = (form.text("name").parse::<UserName>()?, form.read("home", Home::parse)?);
    let lifetime = user_lifetime(form.read("valid-for", parse_duration)?, viewer.end_ms().map(Expiry));
    if lifetime < Duration::from_secs(1) {
        return Err(ErrorKind::InvalidRequest.with("a certificate must last at least 1s"));
    }
    if viewer.nodes().iter().any(|node| node.id == viewer.node_id() && node.has_wrong_clock()) {
        let why =
            "this node's clock is wrong, and so the certificate's dates would be: set it right, or use another node";
        return Err(ErrorKind::Conflict.with(why));
    }
    let failed = |cause: String| ErrorKind::Internal.with(format!("cannot make the credentials: {cause}"));
    let bundle = Bundle::for_user(name.as_str(), lifetime, tls.authorities()).map_err(|it| failed(it.to_string()))?;
    let files = bundle.files(name.as_str().as_ref()).map_err(|it| failed(it.to_string()))?;
    let archive = archive(&name, &files).map_err(|it| failed(it.to_string()))?;
    let details = bundle.details();
    let certificate = NewCertificate {
        fingerprint: details.fingerprint.clone(),
        expires_ms: details.expiry.0,
        is_end_set: details.set_end().is_some(),
    };
    viewer.create_user(name.clone(), home, certificate).await?;
    Ok((name, files, archive))
}

fn archive(folder: &UserName, files: &[CredentialFile]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.content.len() as u64);
        header.set_mode(file.mode());
        header.set_mtime(now_ms().unsigned_abs() / 1000);
        archive.append_data(&mut header, format!("{folder}/{}", file.name), &file.content[..])?;
    }
    archive.into_inner()
}
