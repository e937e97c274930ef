//! A plain HTTP client, which sends only the headers that it is given and follows no redirect.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::harness::promptly;

#[must_use]
pub struct Request {
    authority: String,
    request: http::Request<Full<Bytes>>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

pub fn get(url: &str) -> Request {
    Request::new(Method::GET, url, "")
}

pub fn post(url: &str, body: &str) -> Request {
    Request::new(Method::POST, url, body)
}

/// As a page of the console would send it.
pub fn submit(url: &str, form: &str) -> Request {
    let request = post(url, form);
    let origin = format!("http://{}", request.authority);
    request.header("origin", &origin)
}

impl Request {
    pub fn new(method: Method, url: &str, body: &str) -> Self {
        let url: Uri = url.parse().unwrap();
        let authority = url.authority().unwrap().to_string();
        let target = url.path_and_query().map_or("/", |it| it.as_str());
        let request = http::Request::builder().method(method).uri(target).header("host", &authority);
        Self { authority, request: request.body(Full::from(body.to_owned())).unwrap() }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.request.headers_mut().insert(name, HeaderValue::from_str(value).unwrap());
        self
    }

    pub async fn send(self) -> Response {
        let socket = TcpStream::connect(&self.authority).await.unwrap();
        self.send_over(socket).await
    }

    pub async fn send_over(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Response {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        let (head, body) = promptly("an answer", sender.send_request(self.request)).await.unwrap().into_parts();
        let body = String::from_utf8_lossy(&promptly("its body", body.collect()).await.unwrap().to_bytes()).into();
        Response { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// The body of an answer that must have this status.
    pub async fn expect(self, status: u16) -> String {
        let (target, response) = (self.request.uri().clone(), self.send().await);
        assert_eq!(response.status, status, "{target}: {}", response.body);
        response.body
    }
}

impl Response {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
