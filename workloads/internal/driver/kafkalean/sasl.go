package kafkalean

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamrig/streamrig/internal/access"
)

// saslVersion is the last of both requests with a fixed-width header.
const saslVersion = 1

// authenticate does SASL/PLAIN, if there are credentials, and leaves the connection as if it were new.
func (c *conn) authenticate(ctx context.Context, a access.Access) error {
	if !a.UsesSASL() {
		return nil
	}
	user, password, err := a.Plain()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	offer := &kmsg.SASLHandshakeResponse{Version: saslVersion}
	if err := c.exchange(&kmsg.SASLHandshakeRequest{Version: saslVersion, Mechanism: "PLAIN"}, offer); err != nil {
		return err
	}
	if err := kerr.ErrorForCode(offer.ErrorCode); err != nil {
		return err
	}
	verdict := &kmsg.SASLAuthenticateResponse{Version: saslVersion}
	if err := c.exchange(&kmsg.SASLAuthenticateRequest{Version: saslVersion, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}, verdict); err != nil {
		return err
	}
	c.responses = 0
	if err = kerr.ErrorForCode(verdict.ErrorCode); err != nil && verdict.ErrorMessage != nil {
		return fmt.Errorf("%w: %.300s", err, *verdict.ErrorMessage)
	}
	return err
}

func (c *conn) exchange(request kmsg.Request, response kmsg.Response) error {
	if _, err := c.Write(formatter.AppendRequest(nil, request, c.responses)); err != nil {
		return err
	}
	return c.read(response)
}
