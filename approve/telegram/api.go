package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/approve"
)

const (
	defaultURL = "https://api.telegram.org"
	maxReply   = 8 << 20 // 100 updates, each with the message that it concerns
)

// An api makes Bot API requests. The token is part of every URL, so no error
// leaves this file before the token is taken out of it.
type api struct {
	url, token string
	client     *http.Client
}

func newAPI(apiURL, token string) *api {
	// With HTTP/1.1 a request that times out takes its dead connection with it.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &api{
		url:   strings.TrimRight(cmp.Or(apiURL, defaultURL), "/"),
		token: strings.TrimSpace(token),
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: &protocols, IdleConnTimeout: time.Minute},
			// A redirect would hand the token to another host, as the Referer.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// A failure is a request that did not succeed.
type failure struct {
	code       int // the API's error_code or the HTTP status; 0 where no reply came
	text       string
	retryAfter time.Duration
}

// refused reports whether the API objects to this very request, so that
// repeating it cannot help.
func (f *failure) refused() bool {
	return f.code == http.StatusBadRequest || f.code == http.StatusForbidden || f.code == http.StatusRequestEntityTooLarge
}

// unreachable reports whether the user has never started the bot, or has blocked it.
func (f *failure) unreachable() bool {
	return f.code == http.StatusForbidden || strings.Contains(f.text, "chat not found")
}

// problem returns what went wrong, then its remedy.
func (f *failure) problem() string {
	switch {
	case f.code == 0:
		return fmt.Sprintf("cannot reach the Bot API (%s): check the network, HTTPS_PROXY and api_url", f.text)
	case f.code == http.StatusUnauthorized || f.code == http.StatusNotFound:
		return fmt.Sprintf("the bot token was refused (%d %s): put the token from @BotFather in the variable that token_env names", f.code, f.text)
	case f.code == http.StatusConflict && strings.Contains(f.text, "webhook"):
		return "the bot has a webhook, so no tap arrives (409): make a bot for daemonsudo alone, or call deleteWebhook if nothing uses this one"
	case f.code == http.StatusConflict:
		return "another program polls this bot and may take its taps (409): stop that program, or give each daemon its own bot"
	case f.code == http.StatusTooManyRequests:
		return fmt.Sprintf("the Bot API asked for a pause of %v (429): it ends by itself, and the other channels work meanwhile", f.retryAfter)
	}
	return fmt.Sprintf("the Bot API answered %d (%s): if this lasts, check api_url and use another channel", f.code, f.text)
}

// params are the fields of a request.
type params map[string]any

// call sends a request, and decodes its result into result unless that is nil.
func (a *api) call(ctx context.Context, limit time.Duration, method string, p params, result any) *failure {
	body, err := json.Marshal(p)
	if err != nil {
		return a.fail(0, err.Error())
	}
	return a.post(ctx, limit, method, "application/json", body, result)
}

// sendDocument sends text as a file, without a sound: the card that follows makes one.
func (a *api) sendDocument(ctx context.Context, chat int64, name, text string) *failure {
	var body bytes.Buffer // which no write fails on
	form := multipart.NewWriter(&body)
	form.WriteField("chat_id", strconv.FormatInt(chat, 10))
	form.WriteField("disable_notification", "true")
	file, _ := form.CreateFormFile("document", name)
	io.WriteString(file, text)
	form.Close()
	const slowLink = 100 << 10 // bytes a second
	limit := requestLimit + time.Duration(len(text)/slowLink)*time.Second
	return a.post(ctx, limit, "sendDocument", form.FormDataContentType(), body.Bytes(), nil)
}

func (a *api) post(ctx context.Context, limit time.Duration, method, contentType string, body []byte, result any) *failure {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+"/bot"+url.PathEscape(a.token)+"/"+method, bytes.NewReader(body))
	if err != nil {
		return a.fail(0, "api_url is not a URL")
	}
	request.Header.Set("Content-Type", contentType)
	response, err := a.client.Do(request)
	if err != nil {
		return a.fail(0, errors.Unwrap(err).Error()) // always a *url.Error, which quotes the URL
	}
	defer response.Body.Close()

	var reply struct {
		OK          bool
		Result      json.RawMessage
		Code        int `json:"error_code"`
		Description string
		Parameters  struct {
			RetryAfter int `json:"retry_after"`
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply); err != nil {
		return a.fail(response.StatusCode, "no readable reply")
	}
	if !reply.OK {
		f := a.fail(cmp.Or(reply.Code, response.StatusCode), reply.Description)
		f.retryAfter = time.Duration(reply.Parameters.RetryAfter) * time.Second
		return f
	}
	if result != nil && json.Unmarshal(reply.Result, result) != nil {
		return a.fail(response.StatusCode, "no readable result")
	}
	return nil
}

// fail makes a failure whose text is short, inert and without the secret half
// of the token, which a server or a proxy may have quoted.
func (a *api) fail(code int, text string) *failure {
	if secret := a.token[strings.LastIndexByte(a.token, ':')+1:]; secret != "" {
		text = strings.NewReplacer(secret, "[token]", url.PathEscape(secret), "[token]").Replace(text)
	}
	return &failure{code: code, text: clip(approve.Visible(text), 200)}
}
