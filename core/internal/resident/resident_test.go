package resident

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAValueIsLoadedOnceAndNotAgainUntilItHasClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errClosed, mayClose := errors.New("closed"), make(chan struct{})
		table := New[string](Config[int64]{ErrClosed: errClosed, Close: func(context.Context, int64) error {
			<-mayClose
			return nil
		}})
		var loads atomic.Int64
		get := func() (int64, error) {
			return table.Get(t.Context(), "k", func() (int64, error) { return loads.Add(1), nil })
		}
		expect := func(want int64) {
			if got, err := get(); got != want || err != nil {
				t.Errorf("got %d, %v; want %d", got, err, want)
			}
		}
		go expect(1)
		expect(1)
		synctest.Wait()
		go func() { _ = table.Unload(t.Context(), "k") }()
		synctest.Wait()
		go expect(2)
		if synctest.Wait(); loads.Load() != 1 {
			t.Error("a load overlaps a close")
		}
		close(mayClose)
		synctest.Wait()
		if err := table.Evict(t.Context(), "k", 1); err != nil || !slices.Equal(table.All(), []int64{2}) {
			t.Errorf("evicting the old value left %v, %v", table.All(), err)
		}
		if err := table.Close(t.Context(), func() {}); err != nil || len(table.All()) > 0 {
			t.Errorf("closing left %v, %v", table.All(), err)
		}
		if _, err := get(); !errors.Is(err, errClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
